"""The families of a formula. Each entry is all that there is of one."""

from bayesd.schemas.families import categories, counts, measurements

RESPONSE_FAMILIES = measurements.FAMILIES | counts.FAMILIES | categories.FAMILIES
