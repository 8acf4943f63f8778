import re
import tracemalloc
from itertools import pairwise
from unittest.mock import patch
from zlib import crc32

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_decide import RequestError
from edge_decide_bridge import frames
from edge_decide_bridge.conversation import Conversation
from edge_decide_bridge.dispatcher import Dispatcher
from edge_decide_bridge.frames import REPLY, REQUEST, Counters, Parser, encode
from support import BELT, JOBS, ROOT

IDS = st.integers(0, frames.LARGEST_ID)
FIELDS = st.lists(st.text("<>|*\\\r\n\x00 a5Cé油", max_size=12), min_size=1, max_size=4)
FRAMES = st.builds(lambda *parts: encode(*parts)[0], st.sampled_from([REQUEST, REPLY]), IDS, FIELDS)
DEBRIS = st.binary(max_size=9) | st.builds(lambda frame, n: frame[:n], FRAMES, st.integers(0, 30))


def framed(checked):
    return b"%s*%08X\n" % (checked, crc32(checked))


@given(IDS, FIELDS, DEBRIS)
def test_any_text_survives_a_frame_after_any_debris(frame_id, fields, debris):
    data, crc = encode(REQUEST, frame_id, fields)
    frame = Parser(REQUEST).feed(debris + data)[-1]
    assert (frame.id, frame.fields(), frame.crc) == (frame_id, fields, crc)


@given(st.lists(FRAMES | DEBRIS).map(b"".join), st.sampled_from([24, 10**6]), st.data())
def test_whole_or_a_byte_at_a_time_or_cut_anywhere_is_the_same(stream, limit, data):
    cuts = [0, *sorted(data.draw(st.lists(st.integers(0, len(stream))))), len(stream)]
    results = []
    for places in ([0, len(stream)], range(len(stream) + 1), cuts):
        parser = Parser(REQUEST)
        with patch.object(frames, "FRAME_BYTES", limit):
            found = [frame for a, b in pairwise(places) for frame in parser.feed(stream[a:b])]
        results.append((found, parser.counters))
    assert results[0] == results[1] == results[2]


def test_no_flipped_bit_gives_another_frame():
    data, _ = encode(REQUEST, 12, ["ASK", BELT, *JOBS])
    original = Parser(REQUEST).feed(data)
    for bit in range(8 * len(data)):
        flipped = bytearray(data)
        flipped[bit // 8] ^= 1 << bit % 8
        assert Parser(REQUEST).feed(bytes(flipped)) in ([], original)


def test_a_reply_passes_only_for_its_own_request():
    (_, first), (_, second) = (encode(REQUEST, 1, ["ASK", text]) for text in "ab")
    reply, _ = encode(REPLY, 1, ["CHOICE", "0", "0.97"], seed=first)
    assert len(Parser(REPLY, seed=first).feed(reply)) == 1
    assert Parser(REPLY, seed=second).feed(reply) == []


def test_noise_and_damage_are_counted():
    parser = Parser(REQUEST)
    parser.feed(b"boot\r\n>1 HEL>2 HELLO*00000000\n" + framed(b">3 HELLO").replace(b"\n", b"\r\n"))
    assert parser.counters == Counters(frames=1, damaged_frames=2, noise_bytes=4)


def test_an_endless_frame_costs_bounded_memory():
    parser, chunk = Parser(REQUEST), b"x" * 2**16
    parser.feed(b">1 ")
    tracemalloc.start()
    for _ in range(200):
        parser.feed(chunk)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * frames.FRAME_BYTES


def test_an_overlong_frame_is_not_sent():
    with pytest.raises(RequestError, match="limit"):
        encode(REQUEST, 1, ["|" * (frames.FRAME_BYTES // 3)])


def reply_to(conversation, checked):
    [reply] = conversation.receive(framed(checked))
    return Parser(REPLY, seed=crc32(checked)).feed(reply)[0].fields()


BAD_FRAMES = {
    "verb": (b">1 ASKK|a|b", "bad_frame"),
    "fields": (b">1 HELLO|there", "bad_frame"),
    "escape": (b">1 ASK|C:\\temp|b", "bad_frame"),
    "utf-8": (b">1 ASK|\xd6l|b", "bad_encoding"),
    "nothing": (b">1 ASK", "empty_situation"),
    "no options": (b">1 ASK|a", "no_options"),
    "duplicate": (b">1 ASK|a|b|b", "duplicate_id"),
    "json": (b">1 JSON|{", "bad_json"),
    "overlong": (b">1 ASK|" + b"x" * frames.FRAME_BYTES, "too_long"),
}


@pytest.mark.parametrize(("checked", "code"), BAD_FRAMES.values(), ids=BAD_FRAMES)
def test_a_bad_frame_gets_an_error_and_the_next_an_answer(default, checked, code):
    conversation = Conversation(Dispatcher(default.model), "line")
    assert reply_to(conversation, checked)[:2] == ["ERROR", code]
    assert reply_to(conversation, b">2 ASK|belt squeals|oil|belt") == ["CHOICE", "1", "1.00"]


def test_a_retry_gets_the_stored_reply_and_a_reused_id_does_not(default):
    with patch.object(default.model, "step", wraps=default.model.step) as step:
        conversation = Conversation(Dispatcher(default.model), "line")
        for _ in range(2):
            assert reply_to(conversation, b">2 ASK|belt|oil|belt")[1] == "1"
        assert step.call_count == 1
        assert reply_to(conversation, b">2 ASK|oil|oil|belt")[1] == "0"


def test_the_exchanges_in_the_protocol_page_are_real(default):
    page = (ROOT / "docs/protocol.md").read_bytes()
    exchanges = re.findall(rb"^(>\d.*\n)(<\d.*\n)", page, re.MULTILINE)
    conversation = Conversation(Dispatcher(default.model), "line")
    assert len(exchanges) >= 4
    for request, reply in exchanges:
        [sent] = Parser(REQUEST).feed(request)
        [shown] = Parser(REPLY, seed=sent.crc).feed(reply)
        [actual] = Parser(REPLY, seed=sent.crc).feed(b"".join(conversation.receive(request)))
        # The digits of a probability may differ from one CPU to the next.
        assert re.sub(rb"\d\.\d+", b"", actual.body) == re.sub(rb"\d\.\d+", b"", shown.body)
