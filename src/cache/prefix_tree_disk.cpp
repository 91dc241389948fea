// The operations of PrefixTree that put files in its disk tier, or take them out.
#include <algorithm>
#include <ranges>

#include "cache/prefix_tree.h"

namespace reprise::cache {
namespace {

void note_use(Node* last, const PrefixTree::Use& use) {
    for (Node* node = last; node != nullptr; node = node->parent) {
        node->last_used = std::max(node->last_used, use.time);
        node->in_conversation = node->in_conversation || use.in_conversation;
    }
}

}  // namespace

void PrefixTree::add_block_copy(const Node* last, const BlobRef& file) {
    const BlobRef source = last->ram.block;
    for (Node* node = writable(last); node->ram.block == source && !node->disk.block; node = node->parent) {
        node->disk.block = file;
        note_state(*node);
        for (const Node* child : std::views::values(node->children)) on_unwritten_(*child);
    }
}

void PrefixTree::add_checkpoint_copy(const Node* node, Checkpoint files) {
    writable(node)->disk.checkpoint = std::move(files);
    note_state(*node);
}

std::weak_ptr<Blob> PrefixTree::add_block_from_file(const Node* last, std::size_t bytes) {
    const BlobRef file = last->disk.block;
    const BlobRef block = accounting_.book(file->from, file->to, bytes);
    block->on_disk_as = file;
    for (Node* node = writable(last); node->disk.block == file && !node->ram.block; node = node->parent) {
        node->ram.block = block;
        note_state(*node);
    }
    return block;
}

const Node* PrefixTree::adopt_block(const Node* above, TokenSpan tokens, const Use& use,
                                    const std::function<BlobRef()>& book) {
    Node* last = radix_tree_.insert(writable(above), tokens);
    for (Node* node = last; node != above; node = node->parent) {
        if (node->disk.block) continue;
        node->disk.block = book();
        note_state(*node);
        note_use(node, use);
    }
    return last;
}

void PrefixTree::adopt_checkpoint(const Node* node, Checkpoint files, bool in_conversation) {
    note_use(writable(node), {.time = files.last_used, .in_conversation = in_conversation});
    add_checkpoint_copy(node, std::move(files));
}

void PrefixTree::evict_files(const std::function<bool(const std::string&)>& is_gone) {
    std::vector<Node*> on_disk = radix_tree_.nodes_with_kv();
    std::erase_if(on_disk, [](const Node* node) { return !node->disk.block; });
    discard([&](const Blob& blob) { return blob.on_disk() && is_gone(blob.file); });
    for (Node* node : on_disk) {
        if (!node->disk.block) node->disk.block_evicted = now_;
    }
}

}  // namespace reprise::cache
