"""Gangs whose roles are sub-groups, each in a rack of its own choice."""

from msgspec.structs import replace

from berth.model.gangs.membership import REQUIRED_TOPOLOGY


def divided(work, random):
    """A gang of one role gets a second, and sometimes starts without it."""
    gang = replace(work.gang, rack_per_role=random.choice(["subGroups"] * 3 + ["annotation"]))
    if len(work.roles) == 1 and random.random() < 0.7:
        work = replace(work, roles=(*work.roles, replace(work.roles[0], count=2)))
        gang = replace(gang, minimum=gang.minimum + random.choice([0, 2, 2]), min_gpus=0)
    return replace(work, gang=replace(gang, in_one_rack=False))


def confined_roles(work):
    how = work.gang.rack_per_role if work.gang else ""
    return {"": [], "annotation": [0], "subGroups": range(len(work.roles))}[how]


def spec_of(gang):
    rule = {"name": "role", "groupBy": ["role"], "topology": {"required": ["rack"]}}
    return [rule] if gang.rack_per_role == "subGroups" else []


def metadata_of(gang, role):
    is_annotated = gang.rack_per_role == "annotation" and role == 0
    return {"annotations": {REQUIRED_TOPOLOGY: "rack"}} if is_annotated else {}
