from hypothesis import given, settings
from hypothesis import strategies as st

from ptrue.models.local.prefix_cache import PrefixCache


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.tuples(st.lists(st.integers(0, 2), min_size=1, max_size=6), st.booleans())))
def test_a_slot_always_holds_the_prefix_that_its_users_expect(moves):
    cache, held, written, most_in_use = PrefixCache(capacity=8), [], {}, 0
    for tokens, release_oldest in moves:
        path = []
        new = cache.extend(path, tokens, budget=6)
        for end in range(len(tokens) - new, len(tokens)):
            written[path[end].slot] = tokens[: end + 1]
        held.append((path, tokens))
        most_in_use = max(most_in_use, cache.in_use)
        for path, tokens in held:
            assert [written[n.slot] for n in path] == [tokens[: i + 1] for i in range(len(tokens))]
        assert cache.slots <= max(8, most_in_use)
        if release_oldest:
            cache.release(held.pop(0)[0])
