"""On any cluster, rebalancing comes to rest, and harms nobody on the way."""

from collections import Counter
from random import Random

from hypothesis import example, given, settings

from berth.model.gangs.membership import GROUP_LABEL
from berth.model.node import HOSTNAME, ZONE
from berth.sandbox.objects import pod_group, queue
from tests.builders import (
    TERMINATING,
    away_from,
    matching,
    namespace,
    near,
    node,
    pod,
    spread,
    taint,
    term,
)
from tests.churn import seeds
from tests.queues import quota
from tests.rebalancing import Workloads, preferring, rebalancing, replica, shy_of, soft_spread

REPAIRS = ["Taints", "NodeAffinity", "PodAntiAffinity", "TopologySpread"]
IMPROVEMENTS = ["Duplicates", "TopologySpread", "NodeAffinity"]
SPACES = ["default", "other"]
# A policy with windows has one each three or four minutes. A day has only its first few minutes.
PERIODS = [3, 4]
MINUTES = 12


def some(random, chance, **fields):
    return {name: value for name, value in fields.items() if random.random() < chance}


def random_policy(random, name):
    above = random.choice([50, 70, 90])
    overloaded = {
        "above": {"cpu": above} | some(random, 0.4, memory=above),
        "target": {"cpu": above - random.choice([0, 10, 30])},
    }
    strategies = some(
        random,
        0.7,
        overloaded=overloaded,
        repair=random.sample(REPAIRS, random.randint(1, 4)),
        consolidate={"below": {"cpu": random.choice([20, 40, 80])}},
        defragment={"enabled": True, "afterSeconds": 0},
        improve=random.sample(IMPROVEMENTS, random.randint(1, 3)),
        limits={"perNode": random.randint(1, 4), "perWorkload": random.randint(1, 3)},
    )
    period = random.choice(PERIODS)
    windows = [{"from": f"00:{at:02}", "to": f"00:{at + 1:02}"} for at in range(0, MINUTES, period)]
    strategies |= some(random, 0.2, windows=windows, minReplicas=2)
    strategies |= some(random, 0.08, mode="Never")
    spec = {"precedence": random.randint(0, 1)} | some(
        random,
        0.3,
        podSelector=matching(team=random.choice("ab")),
        nodeLabelSelector=matching(pool=random.choice("pq")),
    )
    return rebalancing(name, spec=spec, **strategies)


def random_workload(random, name, names):
    key, other = random.choice([HOSTNAME, ZONE]), random.choice(names)
    rules = some(
        random,
        0.2,
        nodeSelector={"pool": random.choice("pq")},
        tolerations=[{"operator": "Exists"}],
        affinity=random.choice(
            [away_from(term(name, key)), away_from(term(other)), near(term(other, ZONE))]
        ),
        topologySpreadConstraints=[
            spread(random.choice([name, name, other]), key, maxSkew=random.randint(1, 2))
        ],
    )
    soft = [
        soft_spread(random.choice([name, name, other]), key, maxSkew=random.randint(1, 2)),
        shy_of(random.choice([name, other]), key),
        preferring("pool", p=random.randint(1, 2), q=random.randint(1, 2)),
        preferring(ZONE, x=10, y=5),
    ]
    for each in random.sample(soft, random.randint(0, 2)):
        rules = each | rules
    labels = {"team": random.choice("ab")} | some(random, 0.15, **{GROUP_LABEL: name})
    size = {"cpu": random.randint(1, 4), "memory": f"{random.randint(1, 4)}Gi"}
    return {"labels": labels, "priority": random.randint(0, 1), **size, **rules}


def random_cluster(random):
    free = {f"n{index}": random.choice([8, 12, 16]) for index in range(random.randint(2, 7))}
    for name, cpu in free.items():
        labels = {ZONE: random.choice("xyz"), "pool": random.choice("pq")}
        yield node(
            name,
            cpu=cpu,
            memory=f"{4 * cpu}Gi",
            labels=labels,
            **some(random, 0.15, taints=[taint("k")]),
        )
    names = [f"w{index}" for index in range(random.randint(2, 9))]
    for name in names:
        fields = random_workload(random, name, names)
        meta = {"namespace": random.choice([*SPACES, "default"])}
        yield pod_group(name, 1) | {"metadata": {"name": name, **meta}}
        for index in range(random.randint(1, 4)):
            if roomy := [on for on, cpu in free.items() if cpu >= fields["cpu"]]:
                on = random.choice(roomy[: random.randint(1, len(roomy))] + roomy)
                free[on] -= fields["cpu"]
                yield replica(f"{name}-{index}", on, name, meta=meta, **fields)
    for index in range(random.randint(0, 2)):
        yield pod(f"waiting-{index}", cpu=max(free.values()) + random.randint(1, 3))
    for space in SPACES:
        yield namespace(space, **{"kubernetes.io/metadata.name": space})
        if random.random() < 0.4:
            guaranteed, pool = random.randint(0, 12), random.choice("pq")
            limit = guaranteed + random.randint(0, 12)
            yield queue(space, quota(guaranteed, limit, resource="cpu", pool=pool))
    for index in range(random.randint(1, 3)):
        yield random_policy(random, f"policy-{index}")


class SlowToLeave(Workloads):
    """Each replacement is decided while its victim terminates, and before the next eviction."""

    def evict(self, name):
        old = self.pods[name]
        self.replace(name).apply(old | {"metadata": old["metadata"] | TERMINATING}).settle()
        self.remove(name)


def state_of(world):
    placed = world.cluster.pods.values()
    return frozenset(
        Counter((each.owner_uid or each.name, each.node_name) for each in placed).items()
    )


def label_of(world, node_name, key):
    return world.cluster.nodes.by_name[node_name].labels[key]


def may_use(world, placed, node_name):
    pools = world.cluster.policies.effective(placed.identity).pools
    selectors = [placed.node_rules.selector, *(each.nodes for each in pools)]
    return all(each.matches(world.cluster.nodes.by_name[node_name].labels) for each in selectors)


def soft_costs(world, where):
    """What each soft rule costs with the pods on these nodes, by plain counting."""
    costs = Counter()
    for one, on in where.values():
        labels = world.cluster.nodes.by_name[on].labels
        for each in one.node_rules.preferred:
            costs["NodeAffinity", one.owner_uid] -= each.weight * each.term.labels.matches(labels)
        rules = one.neighbour_rules
        for other, there in where.values():
            costs["Duplicates", one.owner_uid] += one.owner_uid == other.owner_uid and on == there
            for each in rules.preferred:
                is_near = labels[each.topology_key] == label_of(world, there, each.topology_key)
                costs["shy", one.owner_uid] += is_near and each.query.matches(other.identity, {})
        for each in rules.soft_spread:
            domains = Counter(
                label_of(world, there, each.topology_key)
                for other, there in where.values()
                if each.query.matches(other.identity, {}) and may_use(world, one, there)
            )
            costs["TopologySpread", one.owner_uid] = sum(n * n for n in domains.values())
            costs["in a domain", one.owner_uid] = domains.total()
    return costs


def check_soft_rules(world, placed, moves, started_apart):
    """Replays one cycle's moves. Consolidation harms no soft rule, and an improvement is one."""
    where = {each.uid: (each, each.node_name) for each in placed}
    for moved, to, reason, detail in moves:
        is_improvement = (
            reason in IMPROVEMENTS and "required" not in detail and "past" not in detail
        )
        before = soft_costs(world, where)
        where[moved.uid] = moved, to
        after = soft_costs(world, where)
        worse = {rule for rule, owner in after if after[rule, owner] > before[rule, owner]}
        if "in a domain" in worse:  # the pod has come from a node that the spread does not count
            worse.discard("TopologySpread")
        if is_improvement or reason == "Consolidate":
            assert not worse & {"shy", "TopologySpread"}, (moved.name, to, reason)
        if is_improvement:
            assert any(after[key] < before[key] for key in before if key[0] == reason)
        hosts = {on for each, on in where.values() if each.owner_uid == moved.owner_uid}
        if reason != "Consolidate" and len(hosts) == 1:
            started_apart.discard(moved.owner_uid)
        assert len(hosts) > 1 or moved.owner_uid not in started_apart


def one_cycle(world, started_apart):
    """Lets a minute pass, and checks the moves made in it."""
    world.after(24 * 3600 - 60 * MINUTES if world.now % 3600 == 60 * MINUTES else 0)
    minute, before = world.now % 3600 // 60, len(world.moves)
    placed = list(world.cluster.pods.values())
    moves = world.cycles(1)
    is_alone = len(world.cluster.policies.rebalancing) == 1
    for rules in world.cluster.policies.rebalancing.values() if is_alone and moves else ():
        assert not rules.windows or minute in [each.opens for each in rules.windows]
    if {each.uid for each in placed} >= {move.pod.uid for move in world.moves[before:]}:
        check_soft_rules(world, placed, world.moves[before:], started_apart)
    return moves


@settings(max_examples=80)
@given(seed=seeds)
@example(seed=100755)
@example(seed=500748)
@example(seed=501094)
@example(seed=501859)
def test_cycles_reach_a_fixed_point_no_state_repeats_and_no_moved_pod_is_left_pending(seed):
    world = (SlowToLeave if seed % 2 else Workloads)(*random_cluster(Random(seed)), seed=seed)
    states, quiet = [state_of(world)], 0
    nodes_of_owners = Counter(owner for (owner, _), _ in states[0])
    started_apart = {owner for owner, count in nodes_of_owners.items() if count > 1}
    while quiet <= max(PERIODS):
        moves = one_cycle(world, started_apart)
        quiet = 0 if moves else quiet + 1
        if moves:
            assert state_of(world) not in states, moves
            states.append(state_of(world))
        assert [name for name, _ in moves if world.replaced[name] in world.view.pending] == []
    assert len(world.holds) == 0
