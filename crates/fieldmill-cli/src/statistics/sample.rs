//! Drawing a fair sample from a stream, and scaling what it shows up to the whole.

/// Keeps each item that it is offered with the same chance.
pub struct Reservoir<T> {
    pub items: Vec<T>,
    pub offered: u64,
    size: usize,
}

impl<T> Reservoir<T> {
    pub fn new(size: usize) -> Self {
        Self { items: Vec::new(), offered: 0, size }
    }

    /// `random` must be spread evenly over all values. `make` is called only for an item that is kept.
    pub fn offer(&mut self, random: u64, make: impl FnOnce() -> T) {
        self.offered += 1;
        if self.items.len() < self.size {
            self.items.push(make());
        } else if let Some(place) = self.items.get_mut((random % self.offered) as usize) {
            *place = make();
        }
    }
}

/// A total, and half the width of its 95% interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Total {
    pub value: f64,
    pub margin: f64,
}

/// Estimates the total of `y` over `count` items whose `x` add up to `total_x`, by fitting a line through the sampled
/// `(x, y)`.
pub fn scale_up(sample: &[(f64, f64)], count: u64, total_x: f64) -> Total {
    let n = sample.len() as f64;
    let count = count as f64;
    let sum = |term: &dyn Fn(f64, f64) -> f64| sample.iter().map(|&(x, y)| term(x, y)).sum::<f64>();
    let mean_x = sum(&|x, _| x) / n;
    let mean_y = sum(&|_, y| y) / n;
    let spread = sum(&|x, _| (x - mean_x).powi(2));
    // Longer documents never cost less, whatever a few of them suggest.
    let slope =
        if spread > 0.0 && n > 2.0 { (sum(&|x, y| (x - mean_x) * (y - mean_y)) / spread).max(0.0) } else { 0.0 };
    let freedom = (n - 2.0).max(1.0);
    let variance = sum(&|x, y| (y - mean_y - slope * (x - mean_x)).powi(2)) / freedom;
    let gap = total_x / count - mean_x;
    let uncertainty = (1.0 / n - 1.0 / count).max(0.0) + if spread > 0.0 { gap * gap / spread } else { 0.0 };
    // This approximates Student's t from one degree of freedom up.
    let t = 1.96 + 2.4 / freedom + 3.0 / freedom.powi(2) + 5.3 / freedom.powi(4);
    Total { value: count * (mean_y + slope * gap).max(0.0), margin: t * count * (variance * uncertainty).sqrt() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_holds_the_true_total_about_19_times_in_20() {
        let mut random = fastrand::Rng::with_seed(7);
        let all: Vec<(f64, f64)> = (0..2000)
            .map(|_| random.f64() * 900.0)
            .collect::<Vec<_>>()
            .into_iter()
            .map(|x| (x, 50.0 + 2.0 * x + 200.0 * random.f64()))
            .collect();
        let (total_x, total_y) = all.iter().fold((0.0, 0.0), |sums, item| (sums.0 + item.0, sums.1 + item.1));
        let hits = (0..400).filter(|_| {
            let mut sample = Reservoir::new(20);
            for item in all.iter() {
                sample.offer(random.u64(..), || *item);
            }
            let total = scale_up(&sample.items, sample.offered, total_x);
            (total.value - total_y).abs() <= total.margin
        });
        assert!((365..=395).contains(&hits.count()));
    }
}
