"""Prices Asian options from random paths of geometric Brownian motion."""

import liangyi as ti
from liangyi.bench.apps.program import Program


def monte_carlo(paths: int, dates: int) -> Program:
    spot, rate, volatility, strikes = 100.0, 0.05, 0.2, (90.0, 95.0, 100.0, 105.0)
    dt = 1 / dates
    price = ti.field(float, len(strikes))

    @ti.kernel
    def simulate():
        for k in price:
            price[k] = 0
        for _path in range(paths):
            value = spot
            mean = 0.0
            for _date in range(dates):
                drift = (rate - volatility**2 / 2) * dt
                value *= ti.exp(drift + volatility * dt**0.5 * ti.randn())
                mean += value / dates
            for k in ti.static(range(len(strikes))):
                price[k] += ti.exp(-rate) * ti.max(mean - strikes[k], 0.0) / paths

    price.fill(0)
    return Program(simulate, price.to_numpy)
