"""Where this machine keeps NVIDIA's tools and libraries."""

import shutil
import sys
from pathlib import Path


def tool(name: str) -> str:
    return shutil.which(name) or f"/usr/local/cuda/bin/{name}"


def folders(*names: str) -> list[Path]:
    """Those of the toolkit, and then those of NVIDIA's Python packages, which PyTorch brings."""
    toolkit = Path(tool("nvcc")).resolve().parents[1]
    packages = [path for entry in sys.path for path in sorted(Path(entry).glob("nvidia/*"))]
    prefixes = packages if toolkit == Path("/usr") else [toolkit, *packages]
    return [prefix / name for prefix in prefixes for name in names if (prefix / name).is_dir()]
