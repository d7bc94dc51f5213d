from tools.soak import soak


def test_cancelled_connections_leave_no_task_or_descriptor(lab):
    endings, before, after = soak(lab, connections=1500, warm_up=500)
    assert {"completed", "connecting", "sending", "receiving"} <= endings.keys()
    for name in before:
        assert after[name].is_back_at(before[name]), (name, before[name], after[name])
