"""Random Boolean structure over a few reals and some Booleans."""

from benchmarks.expression import Expr, apply, between, booleans, dot, ite, reals
from benchmarks.families.draws import Draws, with_mass
from benchmarks.instance import Instance, box, cube


def dense(size: int, *, seed: int = 0) -> Instance:
    """Three clauses and a decision tree of squared monomials, in which every atom is over all the reals."""
    rng = Draws("dense", size, seed)
    x, b = reals(size), booleans(3)
    planes = [rng.hyperplane(cube(x)) for _ in range(10)]
    atoms = [plane <= 1 if rng.chance(0.5) else plane >= 1 for plane in planes]

    def literal() -> Expr:
        return rng.literal(rng.choice(atoms if rng.chance(0.5) else b))

    def weight(depth: int) -> Expr:
        if depth:
            return ite(apply("&", *box(cube(x)), literal()), weight(depth - 1), weight(depth - 1))
        monomial = apply("*", rng.uniform(-10, 10), *rng.choices(x, k=rng.randint(0, 3)))
        return monomial * monomial

    def clause() -> Expr:
        return apply("|", literal(), literal(), literal())

    return with_mass(lambda: Instance(cube(x), [clause(), clause(), clause()], [weight(3)], booleans=b))


def monomial(rng: Draws, coefficient: float, x: list[Expr]) -> Expr:
    return apply("*", coefficient, *(u ** rng.randint(0, 2) for u in rng.subset(x)))


def nested(size: int, depth: int, *, seed: int = 0) -> Instance:
    """Sums, products and if-then-else, nested to a depth over sums of squares: the degree doubles with each product."""
    rng = Draws("nested", size, depth, seed)
    x, b = reals(size), booleans(3)

    def formula(depth: int) -> Expr:
        if depth:
            operands = [formula(depth - 1) for _ in range(rng.randint(2, 4))]
            return rng.literal(apply(rng.choice("&|"), *operands), negated=0.25)
        if rng.chance(0.45):
            return rng.choice(b)
        scope = rng.subset(x)
        return dot([rng.uniform(-1, 1) for _ in scope], scope) < rng.uniform(0, size)

    def square() -> Expr:
        root = apply("+", *(monomial(rng, rng.uniform(-1, 1), x) for _ in range(rng.randint(1, 3))))
        return root * root

    def weight(depth: int) -> Expr:
        if not depth:
            return apply("+", *(square() for _ in range(rng.randint(1, 4))))
        op = rng.choice(["ite", "+", "*"])
        return apply(op, *([formula(depth)] if op == "ite" else []), weight(depth - 1), weight(depth - 1))

    return with_mass(lambda: Instance(cube(x), [formula(depth)], [weight(depth)], booleans=b))


def signed(size: int = 2, switches: int = 5, *, seed: int = 0) -> Instance:
    """Small whole coefficients, and a polynomial of either sign on each Boolean, like pywmi's examples."""
    rng = Draws("signed", size, switches, seed)
    x, b = reals(size), booleans(switches)

    def atom() -> Expr:
        scope = rng.subset(x)
        return apply(rng.choice(["<", "<="]), dot([coefficient() for _ in scope], scope), rng.randint(-10, 10))

    def coefficient() -> int:
        return rng.choice([-1, 1]) * rng.randint(1, 10)

    def clause() -> Expr:
        region = apply("&", *(atom() for _ in range(rng.randint(1, 3))))
        return region | apply("|", *rng.choices(b, k=rng.randint(2, 3)))

    def polynomial() -> Expr:
        return apply("+", *(monomial(rng, coefficient(), x) for _ in range(rng.randint(1, 3))))

    def draw() -> Instance:
        ranges = [between(-rng.randint(1, 99), u, rng.randint(1, 99)) for u in x]
        factors = [ite(switch, polynomial()) for switch in b]
        query = rng.literal(apply(rng.choice("&|"), rng.choice(b), atom()))
        return Instance(cube(x, -100, 100), [*ranges, clause(), clause(), clause()], factors, [query], b)

    return with_mass(draw)


def boolean(size: int, window: int = 14, *, seed: int = 0) -> Instance:
    """Weighted 3-CNF, 2.2 clauses to a Boolean, each within a window of neighbours. Every fifth Boolean has a real."""
    rng = Draws("boolean", size, window, seed)
    b, x = booleans(size), reals(size)[::5]
    clauses = []
    for _ in range(round(2.2 * size)):
        start = rng.randint(0, max(size - window, 0))
        clauses.append(apply("|", *map(rng.literal, rng.sample(b[start : start + window], 3))))
    clauses += [~switch | (u >= rng.decimal(0.2, 0.8)) for switch, u in zip(b[::5], x)]
    rates = [rng.decimal(0.1, 0.9, 2) for _ in b]
    factors = [ite(switch, p, round(1 - p, 2)) for switch, p in zip(b, rates)]
    factors += [ite(switch, 2 * u) for switch, u in zip(b[1::5], x)]
    return Instance(cube(x), clauses, factors, [*rng.sample(b, 2), rng.choice(x) <= 0.5], b)
