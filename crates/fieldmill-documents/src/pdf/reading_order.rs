//! Putting a PDF page's characters into lines. They are drawn in any order, often a value before its label.

use std::collections::BTreeMap;

use pdf_extract::{MediaBox, OutputDev, OutputError, Transform};

/// As shares of the font's size: a gap that parts words, one that parts cells, and a rise that is still one line.
const WORD_GAP: f64 = 0.12;
const CELL_GAP: f64 = 1.5;
const SAME_LINE: f64 = 0.45;
/// A page with this many lines that hold two runs of prose each is set in columns.
const COLUMN_LINES: usize = 6;
const PROSE_WORDS: usize = 5;
/// Fewer bytes than this on a picture are a stamp or a page number.
const STAMP_BYTES: usize = 100;

/// Characters that were drawn one after another, along one line. Places are measured in the text's own direction.
struct Run {
    text: String,
    quarter_turns: i8,
    start: f64,
    end: f64,
    depth: f64,
    size: f64,
    /// Where it starts on the page.
    origin: (f64, f64),
    is_raised: bool,
}

#[derive(Default)]
pub(super) struct Runs(Vec<Run>);

impl Run {
    fn is_beside(&self, other: &Self) -> bool {
        self.quarter_turns == other.quarter_turns
            && (self.depth - other.depth).abs() <= SAME_LINE * self.size.max(other.size)
    }
}

impl OutputDev for Runs {
    fn output_character(
        &mut self,
        place: &Transform,
        width: f64,
        spacing: f64,
        font_size: f64,
        text: &str,
    ) -> Result<(), OutputError> {
        let quarter_turns = (place.m12.atan2(place.m11) / std::f64::consts::FRAC_PI_2).round().rem_euclid(4.0);
        let ((sin, cos), scale) = ((quarter_turns * std::f64::consts::FRAC_PI_2).sin_cos(), place.m11.hypot(place.m12));
        let (start, depth) = (place.m31 * cos + place.m32 * sin, place.m31 * sin - place.m32 * cos);
        let (end, size) = (start + (width * font_size + spacing) * scale, font_size.abs() * place.m21.hypot(place.m22));
        let next = Run {
            text: String::new(),
            quarter_turns: quarter_turns as i8,
            start,
            end,
            depth,
            size,
            origin: (place.m31, place.m32),
            is_raised: false,
        };
        let goes_on = |run: &&mut Run| {
            run.is_beside(&next) && start >= run.start && (-size..CELL_GAP * size).contains(&(start - run.end))
        };
        match self.0.last_mut().filter(goes_on) {
            Some(run) => {
                run.text.extend((start - run.end > WORD_GAP * size).then_some(' '));
                // Run together, a footnote's mark or small cents would make another number.
                let is_raised = size < 0.85 * run.size && run.depth - depth > 0.15 * run.size;
                let joins_number = [run.text.chars().next_back(), text.chars().next()]
                    .iter()
                    .all(|c| c.is_some_and(|c| c.is_ascii_digit()));
                if std::mem::replace(&mut run.is_raised, is_raised) != is_raised && joins_number {
                    run.text.push(if is_raised { '^' } else { ' ' });
                }
                run.text.push_str(text);
                run.end = end;
            }
            None => self.0.push(Run { text: text.to_owned(), ..next }),
        }
        Ok(())
    }

    fn begin_page(&mut self, _: u32, _: &MediaBox, _: Option<(f64, f64, f64, f64)>) -> Result<(), OutputError> {
        Ok(())
    }

    fn end_page(&mut self) -> Result<(), OutputError> {
        Ok(())
    }

    fn begin_word(&mut self) -> Result<(), OutputError> {
        Ok(())
    }

    fn end_word(&mut self) -> Result<(), OutputError> {
        Ok(())
    }

    fn end_line(&mut self) -> Result<(), OutputError> {
        Ok(())
    }
}

impl Runs {
    /// `picture` places the unit square.
    pub fn has_text_on(&self, picture: &Transform) -> bool {
        let Some(back) = picture.inverse() else { return true };
        let is_on_it = |run: &&Run| {
            let (x, y) = run.origin;
            [x * back.m11 + y * back.m21 + back.m31, x * back.m12 + y * back.m22 + back.m32]
                .iter()
                .all(|side| (0.0..1.0).contains(side))
        };
        self.0.iter().filter(is_on_it).map(|run| run.text.len()).sum::<usize>() >= STAMP_BYTES
    }

    /// From the top down, with a tab between cells. Columns of prose stay in the order in which they were drawn.
    pub fn into_text(self) -> String {
        let drawn: Vec<&Run> = self.0.iter().filter(|run| !run.text.trim().is_empty()).collect();
        let mut placed = drawn.clone();
        let mut weights = BTreeMap::<i8, usize>::new();
        drawn.iter().for_each(|run| *weights.entry(run.quarter_turns).or_default() += run.text.len());
        let direction = |run: &Run| (std::cmp::Reverse(weights[&run.quarter_turns]), run.quarter_turns);
        placed.sort_by(|a, b| direction(a).cmp(&direction(b)).then(a.depth.total_cmp(&b.depth)));

        let is_prose = |run: &&&Run| run.text.split_whitespace().count() >= PROSE_WORDS;
        let is_in_columns =
            lines(&placed).filter(|line| line.iter().filter(is_prose).count() > 1).count() >= COLUMN_LINES;
        let write = |mut line: Vec<&Run>| {
            line.sort_by(|a, b| a.start.total_cmp(&b.start));
            line.iter()
                .map(|run| run.text.split_whitespace().collect::<Vec<_>>().join(" "))
                .collect::<Vec<_>>()
                .join("\t")
                + "\n"
        };
        lines(if is_in_columns { &drawn } else { &placed }).map(write).collect()
    }
}

fn lines<'a>(mut runs: &'a [&'a Run]) -> impl Iterator<Item = Vec<&'a Run>> {
    std::iter::from_fn(move || {
        let first = runs.first()?;
        Some(runs.split_off(..1 + runs[1..].iter().take_while(|run| first.is_beside(run)).count())?.to_vec())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drawn(pieces: impl IntoIterator<Item = (f64, f64, String)>) -> String {
        let mut runs = Runs::default();
        for (x, y, text) in pieces {
            for (index, c) in text.chars().enumerate() {
                runs.output_character(
                    &Transform::row_major(1.0, 0.0, 0.0, 1.0, x + 5.0 * index as f64, y),
                    0.5,
                    0.0,
                    10.0,
                    &c.to_string(),
                )
                .unwrap();
            }
        }
        runs.into_text()
    }

    #[test]
    fn a_value_drawn_before_its_label_is_read_after_it() {
        let pieces =
            [(200.0, 680.0, "3 May"), (200.0, 700.0, "4711"), (50.0, 700.0, "Invoice no:"), (50.0, 681.0, "Date:")];
        assert_eq!(drawn(pieces.map(|(x, y, text)| (x, y, text.into()))), "Invoice no:\t4711\nDate:\t3 May\n");
    }

    #[test]
    fn columns_of_prose_are_not_interleaved() {
        let line = |number: u8| format!("this is line {number} of the story");
        let pieces =
            (0..20).map(|number| (300.0 * f64::from(number / 10), 700.0 - 12.0 * f64::from(number % 10), line(number)));
        assert_eq!(drawn(pieces), (0..20).map(|number| line(number) + "\n").collect::<String>());
    }
}
