#pragma once

#include <functional>
#include <vector>

#include "base/stopwatch.h"
#include "store/layout.h"

namespace reprise::store {

// Keeps a set of files within a budget by removing the least recently used. It surveys them only now and then, and
// keeps count in between. One thread at a time may use it.
class Quota {
public:
    using Survey = std::function<std::vector<File>()>;
    using IsSpared = std::function<bool(const File&)>;

    static constexpr std::size_t kSlackDivisor = 64;

    // A trim frees `budget / slack_divisor` more than it must, or every write to a full folder would need a survey.
    // Spared files go only once no other is left.
    Quota(
        std::size_t budget, Survey survey, std::size_t slack_divisor = kSlackDivisor,
        IsSpared is_spared = [](const File&) { return false; });

    // Books a file that is about to be written. False if it is larger than the budget.
    bool make_room(std::size_t bytes);
    void release(std::size_t bytes) { used_ -= std::min(used_, bytes); }
    // Catches up with what other processes have written, if this one has written too and it is time to.
    void review();
    void set_budget(std::size_t budget) { budget_ = budget; }
    // Surveys the files, and returns their bytes.
    std::size_t recount() { return used_ = total_bytes(survey_()); }
    void trim(std::size_t wanted = 0);

private:
    std::size_t budget_;
    std::size_t slack_divisor_;
    Survey survey_;
    IsSpared is_spared_;
    std::size_t used_ = 0;
    bool grown_ = false;  // Since the last survey.
    Stopwatch since_survey_;
    double survey_seconds_ = 0;
};

}  // namespace reprise::store
