import psycopg
import pytest

from teamwright.store.engine import open_engine, resolve_url
from teamwright.store.postgres_cursor import WholeBatchCursor
from teamwright.testing import say
from tests.support.configs import agent
from tests.support.teams import serve, until

INSERT = "INSERT INTO said VALUES (%(text)s, %(data)s)"


@pytest.fixture
def cursor(tmp_path, postgres_url):
    engine = open_engine(resolve_url(postgres_url, tmp_path))
    connection = engine.raw_connection()
    connection.cursor().execute("CREATE TABLE said (text TEXT, data BYTEA)")
    yield connection.cursor()
    connection.invalidate()
    engine.dispose()


def test_text_in_many_rows_stays_text(cursor):
    rows = [("'); DROP TABLE said; --", b"\0'\\"), ("\\' %s %(text)s %% $1 $$ ;\n😀", b""), (None, None)]
    cursor.executemany(INSERT, [{"text": text, "data": data} for text, data in rows])
    assert cursor.execute("SELECT * FROM said").fetchall() == rows


def test_a_process_that_freezes_between_two_rows_loses_its_locks(cursor, postgres_url):
    def freezing():
        yield {"text": "first", "data": b""}
        with psycopg.connect(postgres_url, autocommit=True) as other:
            until(lambda: other.execute("SELECT pg_try_advisory_xact_lock(1)").fetchone()[0], seconds=20)
        yield {"text": "second", "data": b""}

    cursor.execute("SET idle_in_transaction_session_timeout = '500ms'; BEGIN; SELECT pg_advisory_xact_lock(1)")
    with pytest.raises(psycopg.Error, match=r"idle-in-transaction|connection"):
        cursor.executemany(INSERT, freezing())


def last_statement(cursor):
    """As PostgreSQL would log it."""
    with psycopg.connect(cursor.connection.info.dsn, password=cursor.connection.info.password) as other:
        query = "SELECT query FROM pg_stat_activity WHERE pid = %s"
        return other.execute(query, [cursor.connection.info.backend_pid]).fetchone()[0]


@pytest.mark.parametrize(
    ("statement", "sent"),
    [
        (INSERT, "INSERT INTO said VALUES ($1, $2), ($3, $4)"),
        (f"{INSERT} ON CONFLICT DO NOTHING", "INSERT INTO said VALUES ($1, $2), ($3, $4) ON CONFLICT DO NOTHING"),
        ("UPDATE said SET text = %(text)s", "UPDATE said SET text = $1"),
    ],
)
def test_no_value_is_in_the_text_of_a_statement(cursor, statement, sent):
    cursor.executemany(statement, [{"text": "private", "data": b"private"}] * 2)
    assert last_statement(cursor) == sent


def test_more_rows_than_one_statement_can_take_are_all_stored(cursor):
    cursor.executemany(INSERT, ({"text": str(number), "data": None} for number in range(33_000)))
    assert cursor.execute("SELECT count(*), count(DISTINCT text) FROM said").fetchone() == (33_000, 33_000)


def test_a_request_sends_each_of_its_batches_as_one_statement(tmp_path, postgres_url, monkeypatch):
    sent, execute = [], WholeBatchCursor.execute
    monkeypatch.setattr(WholeBatchCursor, "execute", lambda *args, **kw: sent.append(args[1]) or execute(*args, **kw))
    with serve(tmp_path, [agent("a")], {"a": [say("Hello.")]}, DATABASE_URL=postgres_url) as team:
        assert team.ask("a", "hi")["output"] == "Hello."
    assert {sql.split()[2] for sql in sent if "), (" in str(sql)} >= {"tw_events", "tw_usage"}
