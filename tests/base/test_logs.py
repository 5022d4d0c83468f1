import io
import json
import logging
import subprocess
import sys
from types import SimpleNamespace

import pytest
import structlog

from netctl.base import logs
from netctl.base.text import describe, printable, quoted

log = logs.get_logger("netctl.test")
HOSTILE = "a\x1b]0;title\x07\r\nb\x9b\u202e"


@pytest.fixture
def configure():
    root = logging.getLogger()
    levels = {found: found.level for found in map(logging.getLogger, ["", "netctl", "__main__"])}
    handlers, root.handlers = root.handlers, []

    def start(level=logging.INFO, terminal=False):
        stream = io.StringIO()
        stream.isatty = lambda: terminal
        logs.configure_logging(level, stream)
        return stream

    yield start
    root.handlers = handlers
    logging.captureWarnings(False)
    structlog.reset_defaults()
    for logger, level in levels.items():
        logger.setLevel(level)


def records(stream):
    return [json.loads(line) for line in stream.getvalue().splitlines()]


def test_off_a_terminal_each_record_is_one_line_of_json(configure):
    stream = configure()
    log.info(HOSTILE, count=3, odd=ValueError("x"))
    log.error("failed", exc_info=ValueError("why"))
    first, second = records(stream)
    assert first.pop("timestamp").endswith("+00:00")
    assert first == {"level": "info", "event": HOSTILE, "count": 3, "odd": "x"}
    assert second["exception"] == "ValueError: why"


def test_a_scopes_fields_reach_every_logger(configure):
    stream = configure()
    token = logs.scope.set(SimpleNamespace(log_fields=lambda: {"controller": "sites"}))
    log.info("ours")
    logging.getLogger("other").warning("theirs %d", 1)
    logs.scope.reset(token)
    log.info("outside")
    found = [(record["event"], record.get("controller")) for record in records(stream)]
    assert found == [("ours", "sites"), ("theirs 1", "sites"), ("outside", None)]


def test_structlog_and_logging_come_out_alike(configure):
    early = structlog.get_logger().bind(early=True)
    stream, bindings = configure(), logs.Bindings()
    token = logs.scope.set(SimpleNamespace(log_fields=lambda: {"controller": "sites"}))
    structlog.contextvars.bind_contextvars(tenant="a")
    structlog.get_logger().info("step %s", 1)
    early.info("step %s", 2)
    log.info("step %s", 3)
    logging.getLogger("other").info("step %s", 4, extra={"more": 1})
    structlog.get_logger().debug("hidden")
    logs.scope.reset(token)
    bindings.restore()
    structlog.get_logger().warning("outside")
    *inside, outside = records(stream)
    assert [(r["event"], r["controller"], r["tenant"]) for r in inside] == [
        (f"step {n}", "sites", "a") for n in (1, 2, 3, 4)
    ]
    assert (inside[1]["early"], inside[3]["more"]) == (True, 1)
    assert outside.keys() == {"timestamp", "level", "event"}


def test_a_programs_own_structlog_configuration_is_kept(configure):
    structlog.configure(processors=[capture := structlog.testing.LogCapture()])
    configure()
    structlog.get_logger().info("mine")
    assert [entry["event"] for entry in capture.entries] == ["mine"]


def test_a_record_that_cannot_be_formatted_says_where_it_came_from(configure):
    stream = configure()
    logging.getLogger("other").info("%d", "text")
    assert records(stream)[0]["at"].startswith(__file__)


FLOOD = """
import sys
from netctl.base import logs
logs.configure_logging()
log = logs.get_logger("netctl.test")
for n in range(300):
    log.info("x" * 100_000, n=n)
print(logs.dropped(), flush=True)
sys.stdin.readline()
"""


@pytest.mark.parametrize("read_later", [True, False])
def test_an_unread_log_blocks_neither_work_nor_exit(read_later):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", FLOOD], text=True, **pipes) as child:
        dropped = int(child.stdout.readline())
        assert 0 < dropped < 300
        if read_later:
            kept = [json.loads(child.stderr.readline())["n"] for _ in range(300 - dropped)]
            assert kept == list(range(300 - dropped))
            assert json.loads(child.stderr.readline())["count"] == dropped
        child.stdin.close()
        assert child.wait(60) == 0


def test_the_last_records_are_written_at_exit():
    script = (
        "from netctl.base import logs; logs.configure_logging(); logs.get_logger('a').info('last')"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert json.loads(done.stderr)["event"] == "last"


def test_debug_leaves_other_libraries_quiet(configure):
    stream = configure(logging.DEBUG)
    log.debug("ours")
    logging.getLogger("other").debug("a token")
    assert [record["event"] for record in records(stream)] == ["ours"]


def test_a_terminal_is_sent_nobodys_escape_codes_or_locals(configure):
    stream, token = configure(terminal=True), "s3" + "cret"
    try:
        raise ValueError(HOSTILE)
    except ValueError:
        log.exception(HOSTILE, text=HOSTILE, nested=[HOSTILE])
    shown = stream.getvalue()
    assert "Traceback" in shown
    assert not any(bad in shown for bad in ("\x1b]", "\x07", "\r", "\x9b", "\u202e", token))


def test_a_host_programs_formatter_gets_plain_text(caplog):
    log.warning("line\none", count=3)
    assert caplog.messages == ["line\\none count=3"]


def test_importing_configures_nothing():
    script = """
import logging, netctl, prometheus_client, structlog
before = {metric.name for metric in prometheus_client.REGISTRY.collect()}
for name in netctl.__all__:
    getattr(netctl, name)
assert not structlog.is_configured()
assert not logging.root.handlers and logging.root.level == logging.WARNING
assert not logging.getLogger("netctl").handlers and not logging.getLogger("netctl").level
assert before == {metric.name for metric in prometheus_client.REGISTRY.collect()}
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_structlog_is_loaded_only_by_the_first_record():
    script = """
import sys, netctl
netctl.Manager("quick")
log = netctl.get_logger("mine")
assert not {"structlog", "rich"} & sys.modules.keys()
log.bind(a=1).warning("heard", b=2)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stderr, done.returncode) == ("heard a=1 b=2\n", 0)


def test_other_peoples_text_is_made_safe():
    assert printable("é ok") == "é ok"
    assert printable(HOSTILE) == r"a\x1b]0;title\x07\r\nb\x9b\u202e"
    assert quoted('say "hi"\n') == r'"say \"hi\"\n"'
    assert quoted("abcdef", limit=3) == '"abc"...'
    assert describe(TimeoutError()) == "TimeoutError"
