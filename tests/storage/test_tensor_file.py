import numpy as np
import pytest
import safetensors.numpy

from dospa import DospaError
from dospa.storage import tensor_file


def test_the_library_reads_every_type_and_shape_that_is_written():
    numbers = np.arange(30).reshape(2, 3, 5)
    arrays = {code: numbers.astype(code) for code in "?BHILbhilefd"}
    arrays |= {"strided": numbers.T[::2], "scalar": np.array(1.5), "empty": np.zeros((0, 3))}
    content = tensor_file.encode("state", {"name": "λ"}, {"state": arrays})
    header, sections = tensor_file.decode("state", content, "file")
    assert header == {"name": "λ"} and sections["state"].keys() == arrays.keys()
    for name, array in arrays.items():
        read = safetensors.numpy.load(content)[f"state.{name}"]
        np.testing.assert_array_equal(read, array, strict=True)


@pytest.mark.parametrize("array", [np.array(["a"]), np.array([None]), np.zeros(1, ">f4")])
def test_an_array_that_no_file_holds_is_refused_by_name(array):
    with pytest.raises(DospaError, match=r"state\.odd has the type"):
        tensor_file.encode("state", {}, {"state": {"odd": array}})
