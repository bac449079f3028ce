import subprocess


def test_the_custom_cell_fires(build_folder):
    printed = subprocess.check_output(build_folder / "examples" / "custom_cell", text=True)
    # The charges go 0.3, 0.57, 0.81, 1.03 and 0.6, 1.14.
    assert printed == "...|...|...|\n.|.|.|.|.|.|\n"


def test_the_back_end_takes_the_head(build_folder, morse_model, tmp_path):
    command = [build_folder / "examples" / "backend", morse_model, tmp_path]
    printed = subprocess.check_output(command, text=True)
    assert printed == "the accelerator takes MatMul Add Softmax\nits results equal the CPU's\n"
    assert "npu, position" in (tmp_path / "after_cut.dot").read_text()
