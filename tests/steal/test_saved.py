from gridnet.steal.saved import SavedResult, SavedTree

RESULT = SavedResult(b"digest", bytes(10_000))


def test_a_result_replaces_its_descendants_and_keeps_late_ones_out():
    tree = SavedTree()
    for path in [(0, 1, 0), (0, 1, 1), (0, 2, 5), (0, 1), (0, 1, 2)]:
        tree.add(path, RESULT)
    assert tree.below((0,)) == {1: RESULT, 2: {5: RESULT}}


def test_a_full_tree_takes_only_what_makes_room():
    tree = SavedTree(capacity=35_000)
    for index in range(10):
        tree.add((0, 0, index), RESULT)
    assert list(tree.below((0, 0))) == [0, 1, 2]
    for index in range(10):
        tree.add((0, index), RESULT)
    assert tree.below((0,)) == dict.fromkeys(range(3), RESULT)
