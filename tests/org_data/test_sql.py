import asyncio
import threading

import pytest

from greenroom import InvalidInput, StoreError
from greenroom.store import Database
from greenroom.teams.org.data import (
    BUILT_IN_SCOPES,
    DataScope,
    ImportRefused,
    Role,
    SqlOrgData,
    import_files,
    sample_company,
)


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def location(request, tmp_path):
    if request.param == "sqlite":
        return tmp_path / "store.db"
    return request.getfixturevalue("postgres_url")


@pytest.fixture
async def database(location):
    async with Database(location) as database:
        yield database


@pytest.fixture
async def data(database, today):
    data = SqlOrgData(database)
    await data.update("larkspur", [], lambda _: sample_company(today))
    return data


async def test_records_outlive_the_connection(data, location, today):
    async with Database(location) as database:
        assert await SqlOrgData(database).load("larkspur", BUILT_IN_SCOPES) == sample_company(today)


async def test_organizations_are_kept_and_erased_apart(data, database):
    roles = [DataScope("roles", Role)]
    assert await data.load("Larkspur", roles) == {"roles": ()}
    await data.update("other", roles, lambda _: {"roles": [Role(name="nul \0 and 雷")]})
    assert len((await data.load("larkspur", roles))["roles"]) == 10
    await database.erase_tenant("larkspur")
    assert not any((await data.load("larkspur", BUILT_IN_SCOPES)).values())
    assert await data.load("other", roles) == {"roles": (Role(name="nul \0 and 雷"),)}
    with pytest.raises(InvalidInput, match="an organization must be"):
        await data.load("nul\0", roles)


async def test_a_refused_import_changes_nothing(data, today):
    file = ("org.json", b'{"partners": [{"name": "Fine"}], "goals": [{"name": "G", "owner": "?"}]}')
    with pytest.raises(ImportRefused):
        await import_files(data, "larkspur", [file])
    assert await data.load("larkspur", BUILT_IN_SCOPES) == sample_company(today)


@pytest.mark.parametrize("organization", ["larkspur", "new"])
async def test_updates_that_overlap_lose_nothing(data, location, organization):
    roles, both_have_read = [DataScope("roles", Role)], threading.Barrier(2)
    waiting = {"A", "B"}

    def add(name):
        def change(stored):
            if name in waiting:
                waiting.remove(name)
                both_have_read.wait(30)
            return {"roles": [*stored["roles"], Role(name=name)]}

        return change

    async with Database(location) as second:
        await asyncio.gather(
            data.update(organization, roles, add("A")),
            SqlOrgData(second).update(organization, roles, add("B")),
        )
    stored = await data.load(organization, roles)
    assert {role.name for role in stored["roles"][-2:]} == {"A", "B"}


async def test_a_hosts_columns_are_kept_and_a_misfit_is_explained(data):
    class Graded(Role):
        grade: int

    graded = [DataScope("roles", Graded)]
    with pytest.raises(StoreError, match=r"do not fit Graded: 0\.grade"):
        await data.load("larkspur", graded)
    await data.update("acme", graded, lambda _: {"roles": [Graded(name="Clerk", grade=3)]})
    assert (await data.load("acme", graded))["roles"][0].grade == 3
    assert (await data.load("acme", BUILT_IN_SCOPES))["roles"] == (Role(name="Clerk"),)
