"""No random history of three sites breaks a promise, and the histories do catch a broken one."""

import pytest

from dnssource import pipeline
from dnssource.model import pacing
from dnssource.sites.site import Site
from tests.reconcile.histories import Broken
from tests.sites.histories import SEEDS, History, play

pytestmark = pytest.mark.long


@pytest.mark.parametrize("seed", SEEDS)
def test_no_history_breaks_a_promise(seed, tmp_path, monkeypatch):
    if seed % 2:  # as on a large cluster, all long work is paused wherever it may be
        monkeypatch.setattr(pacing, "_SLICE", 0)
    play(History(seed, tmp_path))


@pytest.fixture
def assert_caught(tmp_path_factory):
    def check():
        with pytest.raises(Broken, match="is called drained"):
            for seed in range(40):
                play(History(seed, tmp_path_factory.mktemp("history")))

    return check


def test_the_histories_catch_offers_that_never_expire(monkeypatch, assert_caught):
    monkeypatch.setattr(Site, "live", lambda site: [peer.name for peer in site.peers])
    assert_caught()


def test_the_histories_catch_a_drain_that_does_not_wait_for_the_expiry(monkeypatch, assert_caught):
    monkeypatch.setattr(pipeline, "OFFER_LIFETIME", 0)
    assert_caught()
