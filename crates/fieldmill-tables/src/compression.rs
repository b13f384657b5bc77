//! Compression, by a file name's last ending.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compression {
    Gzip,
    Zstd,
}

/// Splits a file name into the name without its compression ending, and that compression.
pub(crate) fn without_compression(name: &str) -> (&str, Option<Compression>) {
    let (inner, ending) = name.rsplit_once('.').unwrap_or_default();
    match ending.to_lowercase().as_str() {
        "gz" => (inner, Some(Compression::Gzip)),
        "zst" | "zstd" => (inner, Some(Compression::Zstd)),
        _ => (name, None),
    }
}
