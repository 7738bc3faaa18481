//! The ratios that have a target, as bars.

use crate::common::table::{Comparison, Target};

const LEFT: f64 = 400.0;
const UNIT: f64 = 90.0;
const ROW: usize = 24;
/// A row with a larger target gets no bar, which would dwarf the others.
const LARGEST_TARGET: f64 = 10.0;

/// A ratio of times is turned over, so that a longer bar is always better.
pub fn draw(comparisons: &[Comparison]) -> String {
    let bars = comparisons.iter().filter_map(|&Comparison { ref work, ratio, target }| match target {
        Target::AtLeast(bound) => (bound <= LARGEST_TARGET).then_some((work, ratio, bound)),
        Target::AtMost(bound) => Some((work, 1.0 / ratio, 1.0 / bound)),
        Target::None => None,
    });
    let (mut shapes, mut y, mut longest) = (String::new(), ROW, 4.0_f64);
    for (work, ratio, bound) in bars {
        (y, longest) = (y + ROW, longest.max(ratio));
        let (top, width, mark) = (y - 13, ratio * UNIT, LEFT + bound * UNIT);
        let (colour, label) = (if ratio >= bound { "#3b82c4" } else { "#e08a2e" }, mark.max(LEFT + width) + 6.0);
        shapes += &format!(
            r##"<text x="{}" y="{y}" text-anchor="end">{work}</text>
<rect x="{LEFT}" y="{top}" width="{width:.0}" height="17" fill="{colour}"/>
<path d="M{mark:.0} {}v21" stroke="#222" stroke-width="2"/><text x="{label:.0}" y="{y}">{ratio:.2}</text>
"##,
            LEFT - 8.0,
            top - 2
        );
    }
    let (width, height) = (LEFT + longest * UNIT + 50.0, y + ROW);
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0}" height="{height}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="#fff"/>
<text x="12" y="20" font-weight="bold">Speed as a multiple of what it is compared with. The tick is the target; orange misses it.</text>
{shapes}</svg>
"##
    )
}
