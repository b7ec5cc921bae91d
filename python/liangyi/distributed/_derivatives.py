from liangyi.distributed._performance import Performance


def perform(score, call):
    return Performance(score, call).run()
