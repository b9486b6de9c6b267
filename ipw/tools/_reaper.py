"""The keeper, under the name by which a study's server imports it."""

from ipw._keeper import Keeper

Reaper = Keeper
