"""What the snippets promise across processes, on SQLite, real Redis and real PostgreSQL."""

import os
import re

import pytest

import faults
from amnesia_check.stores import RedisServer
from faults import Tally, Trial
from real_servers import start_or_skip

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs fork and POSIX signals")

ON_ONE_TURN = ["own_graph-sqlite", "own_graph-postgres", "agent-sqlite", "agent-postgres"]
BOTS = [*ON_ONE_TURN, "history_bot-sqlite", "history_bot-postgres", "history_bot-redis"]
SERVICES = ["service-sqlite", "service-postgres"]


def on(*trials):
    return pytest.mark.parametrize("trial", trials, indirect=True)


every_bot, and_the_service = on(*BOTS), on(*BOTS, *SERVICES)


@pytest.fixture(scope="module")
def append_only_server():
    with start_or_skip(RedisServer, append_only=True) as server:
        yield server


@pytest.fixture
def trial(request, tmp_path):
    bot, store = request.param.split("-")
    fixture = {"redis": "append_only_server", "postgres": "postgres_server"}.get(store)
    fixture = "pgbouncer_server" if store == "pgbouncer" else fixture
    with Trial(bot, tmp_path, fixture and request.getfixturevalue(fixture)) as trial:
        yield trial


@on(*BOTS, *SERVICES, "agent-pgbouncer", "helpdesk-sqlite", "helpdesk-pgbouncer")
def test_four_processes_keep_200_messages(trial):
    assert faults.crowd(trial) == Tally(messages=200), trial.errors
    assert trial.errors == []


@every_bot
def test_four_processes_fail_with_the_lock_taken_out(trial):
    tally = faults.crowd(trial, WITHOUT_LOCK="1")
    assert tally.stale if trial.bot == "history_bot" else tally.lost


@and_the_service
def test_a_kill_at_any_point_and_a_retry_store_the_turn_once(trial):
    tally = faults.killed(trial)
    assert tally.points[:3] == ["before the model", "during the model", 1]
    assert tally.points[-1] == "after the save"
    assert tally == Tally(messages=2 + 2 * len(tally.points))
    assert tally.errors == []


@and_the_service
def test_a_failed_model_and_a_retry_store_the_turn_once(trial):
    assert faults.model_fails(trial) == Tally(messages=4)
    [error] = trial.errors
    assert "The model is down" in error

    replica = trial.replica()
    status, error = replica.say("other text", request_id="second")
    assert status == "error" and "already used for other text" in error
    assert trial.tally(replica) == Tally(messages=4)


@and_the_service
def test_a_paused_replica_loses_and_overwrites_nothing(trial):
    assert faults.paused(trial, point=1) == Tally(messages=6)
    waited, *others = trial.errors
    assert re.search(r"order-desk' is still busy with another turn after 0.2 s", waited)
    assert [error.split(":")[0] for error in others] == ["LeaseLost"] * trial.on_redis


@and_the_service
def test_a_stopped_store_is_an_error_and_the_conversation_goes_on(trial):
    assert faults.store_stops(trial) == Tally(messages=8)
    # An open SQLite file may still take the turn that was under way.
    assert len(trial.errors) in ([2] if trial.server else [1, 2])
    assert sum(prompt.messages[-1].text == "while down" for prompt in trial.model.prompts) == 1


@and_the_service
def test_an_unreadable_record_is_named_and_nothing_is_deleted(trial):
    error, unchanged = faults.unreadable(trial)
    record = "index -2 of Redis list|row 2 of message_store|newest checkpoint of thread"
    assert re.match(rf"UnreadableRecord: Cannot read (the )?({record}).*order-desk'", error)
    assert unchanged
    assert len(trial.model.prompts) == 2


@on(*(name for name in BOTS + SERVICES if name.endswith("postgres")))
def test_a_holder_whose_connection_is_cut_overwrites_nothing(trial):
    assert faults.connection_cut(trial) == Tally(messages=6)
    keeps_its_lease = trial.bot != "history_bot"
    order = ["cut off", "meanwhile"] if keeps_its_lease else ["meanwhile", "cut off"]
    assert len(trial.errors) == 1 and trial.answered == ["first", *order]


@on(*ON_ONE_TURN, *SERVICES)
def test_an_approval_survives_a_kill_at_any_point(trial):
    held = faults.killed_while_paused(trial)
    assert held == dict.fromkeys(held, faults.APPROVED)
    assert list(held)[:3] == ["while paused", "before the model", 1]
    assert list(held)[-1] == "after the save"


@on("helpdesk-sqlite", "helpdesk-postgres", "helpdesk-pgbouncer")
def test_a_kill_at_any_point_of_a_refund_pays_no_call_twice_and_loses_no_turn(trial):
    payments = faults.killed_in_refunds(trial, faults.at_each_point)
    assert (payments.paid_twice, payments.wrong) == (0, 0)
    assert payments.paid_once > payments.told_unknown > 0


@on("stock_helpdesk-sqlite", "stock_helpdesk-postgres", "stock_helpdesk-pgbouncer")
def test_such_kills_pay_twice_without_the_two_lines(trial):
    assert faults.killed_in_refunds(trial, faults.at_random, until_harm=True).paid_twice


@on("stock_helpdesk-sqlite")
def test_four_processes_lose_turns_without_the_two_lines(trial):
    assert faults.crowd(trial).lost


@on(*ON_ONE_TURN)
def test_a_stream_that_is_stopped_keeps_its_question_once(trial):
    between, tally = faults.stopped_in_mid_stream(trial)
    assert between == ["first", "Reply to first", "stopped"]
    assert tally == Tally(messages=4) and tally.errors == []


@on(*ON_ONE_TURN)
def test_storage_grows_in_step_with_the_conversation(trial):
    small, large = faults.growth(trial, turns=5)
    assert 5 * small < large <= 12 * small


@on("stock_history-postgres")
def test_a_cut_connection_harms_the_stock_history(trial):
    assert faults.connection_cut(trial).lost == 1


@on("stock_saver-sqlite")
@pytest.mark.parametrize("fault, harm", [(faults.paused, "lost"), (faults.model_fails, "doubled")])
def test_the_same_faults_harm_the_stock_saver(trial, fault, harm):
    assert getattr(fault(trial), harm) == 1
