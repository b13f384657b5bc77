//! Places on a page, measured in the direction of the text, and the ruled lines between them.

use hayro_interpret::kurbo::{Affine, Point, Rect};

/// How far letters reach above and below their baseline, as shares of the font's size.
const ASCENT: f32 = 0.8;
const DESCENT: f32 = 0.2;
/// Two baselines that are closer than this share of the font's size are one line.
const SAME_LINE: f32 = 0.45;
const SUPERSCRIPT_RISE: f32 = 0.6;
/// Ruled lines that are this close, in points, are one line.
const RULING_TOLERANCE: f32 = 1.0;

/// A stretch of text on one baseline. All lengths are in points.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    /// The direction of the text in degrees, clockwise. `start` and `end` grow in this direction.
    pub angle: i16,
    pub start: f32,
    pub end: f32,
    /// The baseline. It grows from each line to the next.
    pub depth: f32,
    pub size: f32,
}

/// Turns the page so that text at `angle` runs from left to right.
pub(super) fn upright(angle: i16) -> Affine {
    if angle == 0 { Affine::IDENTITY } else { Affine::rotate(-f64::from(angle).to_radians()) }
}

impl Place {
    pub fn width(self) -> f32 {
        self.end - self.start
    }

    pub fn middle(self) -> f32 {
        (self.start + self.end) / 2.0
    }

    /// Whether both are on one line. A superscript is on its line, and a large title is not on two small lines at once.
    pub fn is_beside(self, other: Self) -> bool {
        let (small, large) = if self.size < other.size { (self, other) } else { (other, self) };
        let rise = (large.depth - small.depth) / large.size.min(1.6 * small.size);
        let highest = if small.size < 0.85 * large.size { SUPERSCRIPT_RISE } else { SAME_LINE };
        self.angle == other.angle && (-SAME_LINE..=highest).contains(&rise)
    }

    /// The place that covers both. It has the baseline of the larger text.
    pub fn joined(self, other: Self) -> Self {
        let larger = if other.size > self.size { other } else { self };
        Self { start: self.start.min(other.start), end: self.end.max(other.end), ..larger }
    }

    pub fn on_page(self) -> Rect {
        let top = self.depth - ASCENT * self.size;
        let bottom = self.depth + DESCENT * self.size;
        upright(-self.angle).transform_rect_bbox(Rect::new(
            self.start.into(),
            top.into(),
            self.end.into(),
            bottom.into(),
        ))
    }
}

/// A level or upright line, which stands at `at` and reaches from `from` to `to`.
#[derive(Clone, Copy)]
struct Segment {
    at: f32,
    from: f32,
    to: f32,
}

/// Parallel segments, sorted by where they stand.
#[derive(Default)]
struct Segments(Vec<Segment>);

impl Segments {
    /// Tables are often drawn cell by cell, so touching pieces are joined.
    fn sort_and_join(&mut self) {
        self.0.sort_by(|a, b| a.at.total_cmp(&b.at).then(a.from.total_cmp(&b.from)));
        self.0.dedup_by(|next, last| {
            let touches = next.at == last.at && next.from <= last.to + RULING_TOLERANCE;
            if touches {
                last.to = last.to.max(next.to);
            }
            touches
        });
    }

    fn within(&self, low: f32, high: f32) -> impl Iterator<Item = &Segment> {
        let first = self.0.partition_point(|segment| segment.at < low);
        self.0[first..].iter().take_while(move |segment| segment.at <= high)
    }

    fn between(&self, low: f32, high: f32, crossing: f32) -> impl Iterator<Item = &Segment> {
        self.within(low, high).filter(move |segment| segment.from <= crossing && crossing <= segment.to)
    }
}

/// The level and upright lines that a page draws.
#[derive(Default)]
pub(super) struct Rulings {
    level: Segments,
    upright: Segments,
}

impl Rulings {
    /// Adds a ruled line. A slanted line is ignored.
    pub fn add(&mut self, from: Point, to: Point) {
        let line = Rect::from_points(from, to);
        let tolerance = f64::from(RULING_TOLERANCE);
        let half_points = |at: f64| (at * 2.0).round() as f32 / 2.0;
        if line.height() <= tolerance && line.width() > tolerance {
            self.level.0.push(Segment { at: half_points(line.y0), from: line.x0 as f32, to: line.x1 as f32 });
        } else if line.width() <= tolerance && line.height() > tolerance {
            self.upright.0.push(Segment { at: half_points(line.x0), from: line.y0 as f32, to: line.y1 as f32 });
        }
    }

    pub fn finish(&mut self) {
        self.level.sort_and_join();
        self.upright.sort_and_join();
    }

    /// How many lines the straight way between two points crosses. The points are measured as text at `angle` is.
    fn crossed(&self, angle: i16, from: (f32, f32), to: (f32, f32), most: usize) -> usize {
        let way = Rect::new(from.0.into(), from.1.into(), to.0.into(), to.1.into());
        let way = upright(-angle).transform_rect_bbox(way);
        if angle % 90 != 0 {
            0
        } else if way.width() >= way.height() {
            self.upright.between(way.x0 as f32, way.x1 as f32, way.y0 as f32).take(most).count()
        } else {
            self.level.between(way.y0 as f32, way.y1 as f32, way.x0 as f32).take(most).count()
        }
    }

    /// Whether a line stands in the gap between two pieces of text on one baseline.
    pub fn parts_neighbours(&self, left: Place, right: Place) -> bool {
        let height = left.depth - 0.3 * left.size;
        let slack = 0.1 * left.size;
        self.crossed(left.angle, (left.end - slack, height), (right.start + slack, height), 1) > 0
    }

    /// The ends of each line that runs along the text at `line`, at the height at which text is struck out.
    pub fn through(&self, line: Place) -> Vec<(f32, f32)> {
        let top = line.depth - 0.45 * line.size;
        let bottom = line.depth - 0.15 * line.size;
        // On a page that is turned, either measure may run against the page's own.
        let (segments, across, along) = match line.angle {
            0 => (&self.level, 1.0, 1.0),
            90 => (&self.upright, -1.0, 1.0),
            180 => (&self.level, -1.0, -1.0),
            270 => (&self.upright, 1.0, -1.0),
            _ => return Vec::new(),
        };
        let ordered =
            |sign: f32, one: f32, other: f32| ((sign * one).min(sign * other), (sign * one).max(sign * other));
        let (low, high) = ordered(across, top, bottom);
        segments.within(low, high).map(|segment| ordered(along, segment.from, segment.to)).collect()
    }

    /// Whether a line runs below `upper` and above `lower`. An underline, which is no wider than its text, does not.
    pub fn parts_lines(&self, upper: Place, lower: Place) -> bool {
        let top = upper.depth;
        let bottom = lower.depth - 0.5 * lower.size;
        let is_ruled = |along: f32, top: f32| self.crossed(upper.angle, (along, top), (along, bottom), 1) > 0;
        top < bottom
            && is_ruled(lower.middle(), top)
            && (is_ruled(upper.start - RULING_TOLERANCE, top)
                || is_ruled(upper.end + 0.4 * upper.size, top)
                || is_ruled(lower.middle(), bottom.min(top + DESCENT * upper.size)))
    }

    /// Whether lines both above and below the text, and one between the two pieces, make them cells of a grid.
    pub fn boxes_in(&self, left: Place, right: Place) -> bool {
        let far = 100.0 * left.size;
        let top = (left.middle(), left.depth - far);
        let bottom = (left.middle(), left.depth + far);
        self.parts_neighbours(left, right) && self.crossed(left.angle, top, bottom, 3) == 3
    }
}
