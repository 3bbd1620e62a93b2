import errno
import resource

import numpy as np
import pytest

from bayesd.schemas.archive import Archive, Group, Labelled
from bayesd.store import netcdf


@pytest.mark.parametrize("copied_bytes", [8, 100, 600, 10**6])
def test_an_array_in_any_order_is_stored_whole_in_parts_of_any_size(
    tmp_path, monkeypatch, copied_bytes
):
    monkeypatch.setattr(netcdf, "_COPIED_BYTES", copied_bytes)
    numbers = np.arange(105.0).reshape(5, 3, 7).transpose(1, 2, 0)
    arrays = {"numbers": numbers, "truths": numbers % 3 == 0}
    group = Group({name: Labelled(("a", "b", "c"), values) for name, values in arrays.items()})
    netcdf.write(Archive({"g": group}, {"note": "β"}), tmp_path / "a.nc")
    stored = netcdf.read(tmp_path / "a.nc")
    assert stored.attributes == {"note": "β"}
    for name, values in arrays.items():
        np.testing.assert_array_equal(
            stored.groups["g"].variables[name].values, values, strict=True
        )


def test_a_disk_that_fills_at_any_point_is_an_os_error(tmp_path):
    group = Group({name: Labelled(("chain", "draw"), np.ones((4, 1000))) for name in "abc"})
    archive, path = Archive({"g": group}, {"note": "x" * 9000}), tmp_path / "a.nc"
    netcdf.write(archive, path)
    before, errors = resource.getrlimit(resource.RLIMIT_FSIZE), []
    sizes = range(path.stat().st_size - 1, 0, -3000)
    for size in sizes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
        try:
            netcdf.write(archive, path)
        except OSError as error:
            errors.append(error.errno)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert errors == [errno.EFBIG] * len(sizes)
