#include "own_routines.h"

namespace reprise::kernels::REPRISE_SET {

constinit const Routines kRoutines{.name = REPRISE_SET_NAME,
                                   .multiplier = multiplier,
                                   .attend_by_quads = attend_by_quads,
                                   .attend_by_strips = attend_by_strips,
                                   .compute_row = compute_row,
                                   .advance = advance,
                                   .concatenate = concatenate,
                                   .convolve = convolve};

}  // namespace reprise::kernels::REPRISE_SET
