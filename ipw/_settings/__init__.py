"""Every setting, declared once: a field here is a flag, a YAML key and a keyword of `ipw.run`."""

from dataclasses import dataclass

from ipw._settings.agent import AgentSettings
from ipw._settings.choice import ChoiceSettings
from ipw._settings.dataset import DatasetSettings
from ipw._settings.energy import EnergySettings
from ipw._settings.model import ModelSettings
from ipw._settings.parameters import refuse_clashes
from ipw._settings.run import RunSettings
from ipw._settings.tools import ToolSettings


@dataclass(frozen=True, kw_only=True)
class RunConfig(
    RunSettings, EnergySettings, DatasetSettings, ToolSettings, AgentSettings, ChoiceSettings, ModelSettings
):
    """All the settings of one run."""

    def __post_init__(self) -> None:
        if self.model_params:
            may_stop = self.agent == "react" and self.agent_command is None and self.tool_protocol != "native"
            has_effort, has_seed = bool(self.reasoning_effort), self.seed is not None
            refuse_clashes(self.model_params, has_effort=has_effort, has_seed=has_seed, may_stop=may_stop)
