"""The families of a formula. Each entry is all that there is of one."""

from bayesd.schemas.families import categories, counts, hazards, measurements

RESPONSE_FAMILIES = measurements.FAMILIES | counts.FAMILIES | hazards.FAMILIES | categories.FAMILIES
