//! Running a page's program, and noting what it draws: glyphs, ruled lines and pictures.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use hayro_interpret::font::{Glyph, GlyphRun, PositionedGlyph};
use hayro_interpret::hayro_cmap::{BfString, WritingMode};
use hayro_interpret::hayro_syntax::object::Dict;
use hayro_interpret::hayro_syntax::page::Page;
use hayro_interpret::kurbo::{Affine, BezPath, PathSeg, Point, Rect, Shape};
use hayro_interpret::{
    BlendMode, ClipPath, Context, Device, DrawMode, DrawProps, Image, ImageDrawProps, InterpreterCache,
    InterpreterSettings, InterpreterWarning, RenderContent, SoftMask, TransformExt, interpret_page,
};

use super::annotations::{stamps, struck, text_at};
use super::geometry::{Place, Rulings, upright};
use super::glyphs::Glyphs;

/// Glyphs are measured in thousandths of the font's size.
const UNITS_PER_EM: f64 = 1000.0;
/// Text within this many degrees of level or upright, as in a recognised scan, is taken as level or upright.
const MAX_SKEW: f64 = 10.0;
/// A filled shape that is thinner than this, in points, is a ruled line.
const MAX_RULING_WIDTH: f64 = 3.0;
/// The range of a checkbox's side length, in points.
const CHECKBOX_SIDE: Range<f64> = 7.0..16.0;
/// A page with more small squares than this is a chart or a drawing.
const MAX_CHECKBOXES: usize = 300;
/// Fewer characters than this on a picture are a stamp or a page number.
const STAMP_CHARACTERS: usize = 100;

pub(super) struct Picture {
    pub pixels: u64,
    pub place: Rect,
}

/// Coordinates are in points from the top left corner of the page as it is shown.
pub(super) struct Canvas {
    pub bounds: Rect,
    pub glyphs: Glyphs,
    pub rulings: Rulings,
    pub pictures: Vec<Picture>,
    /// How many curved segments the page's shapes have.
    pub curves: usize,
    /// The outlines that have the size and the shape of a checkbox.
    squares: Vec<Rect>,
    /// The boxes of the filled shapes, each with the number of the glyph that is drawn next.
    fills: Vec<(usize, Rect)>,
    /// Only text that starts in one of these rectangles is kept.
    windows: Vec<Rect>,
    /// Each open piece of marked content has an entry with its first glyph and its `ActualText`, if it has one.
    marked: Vec<Option<(usize, String)>>,
}

impl Canvas {
    /// Draws the page. Returns `None` if one of its fonts cannot be loaded, since some of its text would be missing.
    pub fn of<'a>(page: &Page<'a>, cache: &InterpreterCache<'a>) -> Option<Self> {
        let (width, height) = page.render_dimensions();
        let bounds = Rect::new(0.0, 0.0, width.into(), height.into());
        let (glyphs, rulings, pictures, squares, fills, marked) = Default::default();
        let windows = vec![bounds.inflate(1.0, 1.0)];
        let mut canvas = Self { bounds, glyphs, rulings, pictures, curves: 0, squares, fills, windows, marked };

        let lacks_font = Arc::new(AtomicBool::new(false));
        let run = |canvas: &mut Self, render_content| {
            let lacks_font = lacks_font.clone();
            let warning_sink = Arc::new(move |warning| {
                lacks_font.fetch_or(matches!(warning, InterpreterWarning::UnsupportedFont), Ordering::Relaxed);
            });
            let settings = InterpreterSettings { render_content, warning_sink, ..Default::default() };
            let transform = page.initial_transform(true).to_kurbo();
            interpret_page(page, &mut Context::new(transform, bounds, cache, page.xref(), settings), canvas);
        };
        run(&mut canvas, RenderContent::PAGE);
        canvas.windows = stamps(page);
        if !canvas.windows.is_empty() {
            run(&mut canvas, RenderContent::ANNOTATIONS);
        }
        for piece in struck(page) {
            canvas.rulings.add(Point::new(piece.x0, piece.center().y), Point::new(piece.x1, piece.center().y));
        }
        canvas.rulings.finish();
        if lacks_font.load(Ordering::Relaxed) { None } else { Some(canvas) }
    }

    /// The shapes that are filled after the glyphs before `from`, and before the glyph `until`.
    pub fn fills_between(&self, from: usize, until: usize) -> impl Iterator<Item = Rect> {
        let later = &self.fills[self.fills.partition_point(|(next, _)| *next < from)..];
        later.iter().take_while(move |(next, _)| *next <= until).map(|(_, fill)| *fill)
    }

    /// Whether a small square with no glyph in it stands beside text. A tick in it would be a shape, which is not read.
    pub fn has_drawn_checkboxes(&self) -> bool {
        let has_glyph = |place: Rect| self.glyphs.visible().any(|glyph| place.contains(glyph.place.on_page().center()));
        let is_checkbox = |square: &Rect| !has_glyph(*square) && has_glyph(square.inflate(2.0 * square.width(), 0.0));
        self.squares.len() <= MAX_CHECKBOXES && self.squares.iter().any(is_checkbox)
    }

    /// Returns the share of the page under pictures with no text on them, which may hide text. A picture with text on
    /// it is a letterhead, or a scan that has been recognised.
    pub fn share_under_bare_pictures(&self) -> f64 {
        let mut area = 0.0;
        for picture in &self.pictures {
            let place = picture.place.intersect(self.bounds);
            // Pages can be tiled with thousands of pictures that are too small to lie under a paragraph.
            let is_small = place.area() < self.bounds.area() / 100.0;
            let mut on_it = self.glyphs.visible().filter(|glyph| place.contains(glyph.place.on_page().center()));
            if is_small || on_it.nth(STAMP_CHARACTERS).is_none() {
                area += place.area();
            }
        }
        area / self.bounds.area()
    }
}

fn advance(glyph: &Glyph<'_>) -> f64 {
    let width = match glyph {
        Glyph::Outline(glyph) => glyph.advance_width(),
        Glyph::Type3(glyph) => glyph.advance_width(),
    };
    width.unwrap_or(0.0).into()
}

/// How much a transform scales lengths along the text, and across it.
fn scales(transform: Affine) -> (f64, f64) {
    let [a, b, c, d, ..] = transform.as_coeffs();
    let along = (a * a + b * b).sqrt();
    (along, (a * d - b * c).abs() / along)
}

/// The interpreter stretches each glyph of a font that the file lacks, which hides the text's own scale. That shows
/// in the steps from glyph to glyph: they fit the font's size better than they fit the stretched glyphs.
fn is_stretched(glyphs: &[PositionedGlyph<'_>]) -> bool {
    let mut stretched_error = 0.0;
    let mut own_error = 0.0;
    for pair in glyphs.windows(2) {
        let (along, across) = scales(pair[0].transform());
        let step = (pair[1].transform().translation() - pair[0].transform().translation()).length();
        let error = |scale: f64| (step - advance(&pair[0]) * scale).abs().min(0.25 * across * UNITS_PER_EM);
        stretched_error += error(across);
        own_error += error(along);
    }
    match glyphs {
        [only] => {
            let (along, across) = scales(only.transform());
            (along - across).abs() > across / 100.0
                && matches!(&**only, Glyph::Outline(glyph) if glyph.font_data().is_none())
        }
        _ => stretched_error < own_error,
    }
}

/// A Type 3 font may have any unit, so its size is taken from its glyphs' widths where the two do not fit.
fn em_of(glyphs: &[PositionedGlyph<'_>]) -> f64 {
    if !matches!(&*glyphs[0], Glyph::Type3(_)) {
        return UNITS_PER_EM;
    }
    let mean = glyphs.iter().map(|glyph| advance(glyph)).sum::<f64>() / glyphs.len() as f64;
    if mean == 0.0 || (0.15..1.5).contains(&(mean / UNITS_PER_EM)) { UNITS_PER_EM } else { 2.0 * mean }
}

fn angle_of(transform: Affine, is_vertical: bool) -> i16 {
    let [a, b, ..] = transform.as_coeffs();
    let degrees = b.atan2(a).to_degrees() + if is_vertical { 90.0 } else { 0.0 };
    let square = (degrees / 90.0).round() * 90.0;
    (if (degrees - square).abs() <= MAX_SKEW { square } else { degrees.round() } as i16).rem_euclid(360)
}

impl<'a> Device<'a> for Canvas {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, 'a>, props: DrawProps<'a>, _: &DrawMode) {
        let glyphs = run.glyphs();
        let is_vertical = run.writing_mode() == WritingMode::Vertical;
        let Some(first) = glyphs.first() else { return };
        let angle = angle_of(props.transform * first.transform(), is_vertical);
        let turn = upright(angle);
        let em = em_of(glyphs);
        let is_stretched = is_stretched(glyphs);
        for glyph in glyphs {
            let transform = props.transform * glyph.transform();
            let (along, across) = scales(transform);
            let size = across * em;
            let width = if is_vertical { size } else { advance(glyph) * if is_stretched { across } else { along } };
            let origin = transform.translation().to_point();
            if !size.is_normal() || !width.is_finite() || !self.windows.iter().any(|window| window.contains(origin)) {
                continue;
            }
            let Point { x, y } = turn * origin;
            let place = Place { angle, start: x as f32, end: (x + width) as f32, depth: y as f32, size: size as f32 };
            let is_blank = || matches!(&**glyph, Glyph::Outline(glyph) if glyph.outline().is_empty());
            match glyph.as_unicode() {
                Some(BfString::Char(c)) => self.glyphs.add(c.encode_utf8(&mut [0; 4]), place, is_blank),
                Some(BfString::String(text)) => self.glyphs.add(&text, place, is_blank),
                None => self.glyphs.add("\u{fffd}", place, is_blank),
            }
        }
    }

    fn draw_path(&mut self, path: &BezPath, props: DrawProps<'a>, mode: &DrawMode) {
        let is_stroked = matches!(mode, DrawMode::Stroke(_) | DrawMode::FillAndStroke(..));
        if is_stroked && path.elements().len() > 4 {
            let outline = props.transform.transform_rect_bbox(path.bounding_box());
            if CHECKBOX_SIDE.contains(&outline.width()) && (outline.width() - outline.height()).abs() < 0.5 {
                self.squares.push(outline);
            }
        }
        for segment in path.segments() {
            match segment {
                PathSeg::Line(line) if is_stroked => {
                    self.rulings.add(props.transform * line.p0, props.transform * line.p1)
                }
                PathSeg::Line(_) => {}
                PathSeg::Quad(_) | PathSeg::Cubic(_) => self.curves += 1,
            }
        }
        if matches!(mode, DrawMode::Stroke(_)) {
            return;
        }
        let is_one_shape = |_: &_, next: &_| !matches!(next, hayro_interpret::kurbo::PathEl::MoveTo(_));
        for shape in path.elements().chunk_by(is_one_shape) {
            let bar = props.transform.transform_rect_bbox(shape.bounding_box());
            let middle = bar.center();
            if bar.width().min(bar.height()) > MAX_RULING_WIDTH {
                self.fills.push((self.glyphs.all().len(), bar));
            } else if bar.height() <= MAX_RULING_WIDTH && bar.width() > MAX_RULING_WIDTH {
                self.rulings.add(Point::new(bar.x0, middle.y), Point::new(bar.x1, middle.y));
            } else if bar.width() <= MAX_RULING_WIDTH && bar.height() > MAX_RULING_WIDTH {
                self.rulings.add(Point::new(middle.x, bar.y0), Point::new(middle.x, bar.y1));
            }
        }
    }

    fn draw_image(&mut self, image: Image<'a, '_>, props: ImageDrawProps<'a>) {
        let width = image.width();
        let height = image.height();
        let place = props.transform.transform_rect_bbox(Rect::new(0.0, 0.0, width.into(), height.into()));
        self.pictures.push(Picture { pixels: u64::from(width) * u64::from(height), place });
    }

    fn begin_marked_content(&mut self, _: &[u8], properties: Option<&Dict<'_>>) {
        let actual = properties.and_then(|properties| text_at(properties, "ActualText"));
        self.marked.push(actual.map(|text| (self.glyphs.begin_cluster(), text)));
    }

    fn end_marked_content(&mut self) {
        if let Some(Some((first, text))) = self.marked.pop() {
            self.glyphs.end_cluster(first, &text);
        }
    }

    fn push_clip_path(&mut self, _: &ClipPath) {}

    fn push_clip_rect(&mut self, _: &Rect) {}

    fn pop_clip(&mut self) {}

    fn push_transparency_group(&mut self, _: f32, _: Option<SoftMask<'a>>, _: BlendMode, _: bool, _: bool) {}

    fn pop_transparency_group(&mut self) {}
}
