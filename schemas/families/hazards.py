"""Families that model the hazard of an event."""

from bayesd.schemas.families.family import ResponseFamily

FAMILIES = {"cox": ResponseFamily("Cox({mu}, {baseline})", ("log",), "hazard")}
