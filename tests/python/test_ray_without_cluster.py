"""rondel.ray never makes Ray start a cluster. Ray is a mock here, so this needs no Ray."""

import runpy
import sys
from unittest import mock

import pytest

import rondel


def test_a_cluster_is_asked_for_and_not_started(morse_model):
    ray, dataset = mock.MagicMock(), mock.MagicMock()
    with mock.patch.dict(sys.modules, {"ray": ray, "ray.data": ray.data}):
        sys.modules.pop("rondel.ray", None)
        run = runpy.run_module("rondel.ray")["run"]
    ray.is_initialized.return_value = False
    with pytest.raises(rondel.Error, match="connect to one first"):
        run(dataset, morse_model)
    assert (ray.mock_calls, dataset.mock_calls) == ([mock.call.is_initialized()], [])
    ray.is_initialized.return_value = True
    assert run(dataset, morse_model) is dataset.map.return_value
    ray.init.assert_not_called()
