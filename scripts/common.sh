# Sourced by the scripts beside it. Everything that they make goes under build/.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# ONNX Runtime, which the tests and the demo compare with, would otherwise send telemetry.
export ORT_DISABLE_TELEMETRY=1

# use_venv [PIP ARGUMENT]...: enters the project's virtual environment, with the build tools in it.
use_venv() {
  [[ -x $root/build/venv/bin/pip ]] || python3 -m venv "$root/build/venv"
  source "$root/build/venv/bin/activate"
  # Debian 12's pip is too old to pass several settings to a build.
  pip install --quiet --disable-pip-version-check \
    'pip>=23.1' meson meson-python 'nanobind>=2.2,<4' numpy "$@"
}

# configure NAME [MESON OPTION]...: sets up build/NAME.
configure() {
  local folder=$root/build/$1
  shift
  [[ -f $folder/build.ninja ]] && set -- --reconfigure "$@"
  local log
  log=$(meson setup "$@" "$folder" "$root" 2>&1) || { echo "$log" >&2; return 1; }
}

# conda_forge [--no-deps] FOLDER SPEC...: installs packages from conda-forge into a folder.
conda_forge() {
  (use_venv py-rattler && python "$root/scripts/conda_forge.py" "$@")
}

# Installs ONNX Runtime's headers, which neither Debian 12 nor PyPI has, where Meson looks for them.
# The provider runs in this release of ONNX Runtime and in every later one.
install_onnxruntime_headers() {
  [[ -d $root/build/onnxruntime/include ]] ||
    conda_forge --no-deps "$root/build/onnxruntime" 'onnxruntime-cpp ==1.24.2 *cpu'
}
