"""The back end that turns streams into machine code, with one draw in each SIMD lane."""
