//! The arithmetic behind `estimate` and `eval`.

mod sample;
mod score;

pub use sample::{Reservoir, scale_up};
pub use score::{FieldScore, Miss, score};
