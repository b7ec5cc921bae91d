// Redraws the plot and the table after any control has changed. page.py supplies the arguments.
const [plan, quantity, series] = controls
const [points, curves, ticks, styles] = sources
const planIndex = plan.options.indexOf(plan.value)
const measure = quantities[quantity.options.indexOf(quantity.value)]
const [metric, along, ...groups] = panels[planIndex].children
const choices = groups.map((group) => group.children[1])
const axis = along.options.indexOf(along.value)
const axisTags = choices[axis]?.labels ?? [""]

panels.forEach((panel, index) => (panel.visible = index == planIndex))
groups.forEach((group, index) => (group.visible = index != axis))

const allows = (choice, index, tag) =>
  index == axis || choice.active.includes(choice.labels.indexOf(tag))
const chosen = JSON.parse(cases_text)[planIndex].filter(
  (each) =>
    series.active.includes(each.series) &&
    each.tags.at(-1) == metric.value &&
    choices.every((choice, index) => allows(choice, index, each.tags[index])),
)

const byCurve = new Map()
for (const each of chosen.filter((each) => each[measure] > 0)) {
  const varying = each.tags.filter((_, i) => i != axis && choices[i]?.active.length > 1)
  const label = [series.labels[each.series], ...varying].join(" ")
  const tag = choices[axis] ? each.tags[axis] : ""
  if (!byCurve.has(label)) byCurve.set(label, [])
  byCurve.get(label).push({...each, label, tag, x: axisTags.indexOf(tag), y: each[measure]})
}

const digits = (value) => (value == null ? "" : `${+value.toPrecision(3)}`)
const percent = (value) => (value == null ? "" : `${+(100 * value).toPrecision(3)}%`)
const lines = [...byCurve.values()].map((line, index) => ({
  line: line.sort((a, b) => a.x - b.x),
  colour: styles.data.colour[index % legend_items.length],
  marker: styles.data.marker[index % legend_items.length],
}))
const rows = lines.flatMap(({line, colour, marker}) =>
  line.map((each) => ({
    ...each,
    colour,
    marker,
    result: digits(each.result),
    spread: percent(each.spread),
    gb_per_s: digits(each.gb_per_s),
    gflop_per_s: digits(each.gflop_per_s),
    roof_share: percent(each.roof_share),
  })),
)

ticks.data = {text: axisTags}
points.data = Object.fromEntries(points.columns().map((key) => [key, rows.map((row) => row[key])]))
curves.data = {
  xs: lines.map(({line}) => line.map((each) => each.x)),
  ys: lines.map(({line}) => line.map((each) => each.y)),
  colour: lines.map(({colour}) => colour),
}

const listed = legend_items.slice(0, lines.length)
listed.forEach((item, index) => (item.label = {value: lines[index].line[0].label}))
plot.right[0].items = listed

const show = (range, start, end) => range.setv({start, end, reset_start: start, reset_end: end})
const heights = rows.length ? rows.map((row) => row.y) : [1]
show(plot.x_range, -0.3, axisTags.length - 0.7)
show(plot.y_range, Math.min(...heights) / 1.5, Math.max(...heights) * 1.5)
plot.below[0].ticker.ticks = axisTags.map((_, index) => index)
plot.left[0].axis_label = quantity.value

message.text = chosen.length
  ? `These cases have no figure for ${quantity.value}.`
  : "No measured case matches this choice."
message.visible = rows.length == 0
