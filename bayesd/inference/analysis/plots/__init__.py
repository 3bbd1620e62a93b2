"""Pictures of a fit, and its report. Only drawing loads matplotlib and ArviZ."""
