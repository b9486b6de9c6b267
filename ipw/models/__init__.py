"""From a model spec to an Agno model; the embedded engine."""

from typing import TYPE_CHECKING

from ipw._offers import on_first_use

if TYPE_CHECKING:
    from ipw.models._address import address_of, is_loopback
    from ipw.models._connect import Connection, check_spec, connect, is_embedded, on_other_api, with_parameters
    from ipw.models._dialect import CAPS, Offer, dialect_of
    from ipw.models._own import connection_of
    from ipw.models._post import post_chat
    from ipw.models._prices import Prices
    from ipw.models._server import (
        asking_for_timings,
        calls_in_progress,
        denies_tools,
        describe,
        is_cloud_name,
        served_models,
        token_counters,
    )
    from ipw.models._wire import allow_connections, round_trips, with_own_connections
else:
    __getattr__, __dir__ = on_first_use(__name__)
