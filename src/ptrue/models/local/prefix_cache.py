"""Which token sits in which cache slot: a tree of prefixes, with no tensors.

Sequences that begin alike share nodes, so a few-shot prefix, a question under several samples
and two identical samples are each computed once and held once.
"""

from collections import OrderedDict


class Node:
    __slots__ = ("children", "parent", "slot", "token", "users")

    def __init__(self, parent: "Node | None", token: int, slot: int) -> None:
        self.parent = parent
        self.token = token
        self.slot = slot
        self.children: dict[int, Node] = {}
        self.users = 0


class PrefixCache:
    """Holds `capacity` tokens, and more only while that many are in use."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.slots = 0
        self._root = Node(None, -1, -1)
        # Oldest first. A path is released from its tip, so a child always precedes its parent.
        self._idle: OrderedDict[Node, None] = OrderedDict()

    @property
    def in_use(self) -> int:
        return self.slots - len(self._idle)

    def unclaimed(self, tokens: list[int]) -> int:
        """How many of these tokens no open sequence holds yet."""
        node = self._root
        for position, token in enumerate(tokens):
            child = node.children.get(token)
            if child is None or not child.users:
                return len(tokens) - position
            node = child
        return 0

    def extend(self, path: list[Node], tokens: list[int], budget: int) -> int:
        """Grow `path` along `tokens`. Returns how many of its nodes are new, at most `budget`."""
        node = path[-1] if path else self._root
        new = 0
        for token in tokens[len(path) :]:
            child = node.children.get(token)
            if child is None:
                if new == budget:
                    break
                child = node.children[token] = Node(node, token, self._free_slot())
                new += 1
            elif not child.users:
                del self._idle[child]
            child.users += 1
            path.append(child)
            node = child
        return new

    def release(self, path: list[Node]) -> None:
        for node in reversed(path):
            node.users -= 1
            if not node.users:
                self._idle[node] = None

    def _free_slot(self) -> int:
        if self.slots < self.capacity or not self._idle:
            self.slots += 1
            return self.slots - 1
        node, _ = self._idle.popitem(last=False)
        assert node.parent is not None and not node.children
        del node.parent.children[node.token]
        return node.slot
