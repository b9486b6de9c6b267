import shutil

import pytest

from tests.support.gpu import SimulatedGpu, build_library


@pytest.fixture(scope="session")
def nvml_library(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("the simulated GPU needs a C compiler")
    return build_library(tmp_path_factory.mktemp("nvml"))


@pytest.fixture
def simulated_gpu(nvml_library, tmp_path, monkeypatch):
    """Call it to plug in a GPU, which every process started afterwards sees."""

    def plug_in(**options):
        gpu = SimulatedGpu(nvml_library, tmp_path, **options)
        for name, value in gpu.env.items():
            monkeypatch.setenv(name, value)
        return gpu

    return plug_in
