import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pspl_data.errors import PsplError
from pspl_sim.tasks import PRETRAINING
from skill_manager.library import SHIPPED_BASE, Library, check_skill_name


def test_the_shipped_base_is_small_and_knows_only_the_pretraining_tasks(library):
    info = Library(library).info
    assert SHIPPED_BASE.stat().st_size < 10e6
    assert (info.config.preset, info.config.flow) == ("small", "dis")
    assert {s.name: s.instruction for s in info.skills} == {
        name: t.instruction for name, t in PRETRAINING.items()
    }


def test_only_a_name_or_an_instruction_picks_a_skill(library):
    library = Library(library)
    assert library.find("Lift-Red").name == library.find("  LIFT the red\tcube ").name == "lift-red"
    for near_miss in ("open the drawer", "lift the red cubes", "../lift-red", ""):
        with pytest.raises(PsplError, match="unknown skill"):
            library.find(near_miss)
    library.publish(library.find("lift-red").model_copy(update={"name": "twin"}))
    with pytest.raises(PsplError, match="lift-red, twin: name one"):
        library.find("lift the red cube")


@given(st.text() | st.from_regex(r"[a-z./\n]{1,6}", fullmatch=True))
def test_an_accepted_name_is_one_plain_folder(name):
    try:
        check_skill_name(name)
    except PsplError:
        return
    assert name.isascii()
    assert name.replace("-", "").replace("_", "").isalnum()


def test_simultaneous_publishers_each_get_a_version(library):
    skill = Library(library).find("lift-red")
    with ThreadPoolExecutor(6) as pool:
        versions = list(pool.map(lambda _: Library(library).publish(skill).version, range(12)))
    assert sorted(versions) == list(range(2, 14))
    assert Library(library).find("lift-red").version == 13


def test_a_flipped_byte_is_noticed(library):
    path = Library(library).object(Library(library).base)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(PsplError, match="missing or damaged"):
        Library(library)


@pytest.mark.parametrize("record", ["library.json", "skills/lift-red/1.json"])
def test_newer_and_damaged_records_are_named(library, record):
    path = library / record
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 2}))
    with pytest.raises(PsplError, match="upgrade PSPL"):
        Library(library).skills()
    path.write_text("{")
    with pytest.raises(PsplError, match=f"{record} is damaged"):
        Library(library).skills()
