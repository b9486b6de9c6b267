"""The run folder: the only code that knows file names and format versions."""

from typing import TYPE_CHECKING

from ipw._offers import on_first_use

if TYPE_CHECKING:
    from ipw.store._cells import (
        cell_record,
        current_cells,
        files_of,
        is_study,
        list_cells,
        place_cell,
        runs_in,
        write_cell_record,
    )
    from ipw.store._folder import RunFolder, check_writable, locked, replace_file, write_table
    from ipw.store._hiding import Hider, holds_hidden, sound_verdicts
    from ipw.store._shareable import is_recorded, public_names, write_shareable
    from ipw.store._study import cell_path, page_path
else:
    __getattr__, __dir__ = on_first_use(__name__)
