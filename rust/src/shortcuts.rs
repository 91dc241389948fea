//! Rewrites of known templates that keep their output, and make their time linear in the number of messages.

/// Exact text, and what takes its place.
const SHORTCUTS: [(&str, &str); 3] = [
    // minijinja's slices are lazy, so each index would walk from the start.
    ("{%- set loop_messages = messages[1:] -%}", "{%- set loop_messages = messages[1:] | list -%}"),
    // For each message, Gemma 4 searches both ways, and runs on idly after it has found what it wants.
    (
        "{%- for j in range(loop.index0 - 1, -1, -1) -%}\n            {%- if not prev_nt.found -%}",
        "{%- for j in range(loop.index0 - 1, -1, -1) -%}\n{%- if prev_nt.found -%}{%- break -%}{%- else -%}",
    ),
    (
        "loop_messages | length) -%}\n                    {%- if ns_tool_scan.stopped -%}",
        "loop_messages | length) -%}\n{%- if ns_tool_scan.stopped -%}{%- break -%}",
    ),
];

pub fn apply(source: String) -> String {
    SHORTCUTS.iter().fold(source, |source, (slow, fast)| source.replace(slow, fast))
}
