//! Links and table rows, as every reader of an Office file writes them.

/// The text of a link, with its address where that says more.
pub(crate) fn link(text: &str, address: &str) -> String {
    let is_shown = address.trim_end_matches('/').ends_with(text.trim().trim_end_matches('/'));
    if is_shown && !text.trim().is_empty() { text.to_owned() } else { format!("[{text}]({address})") }
}

pub(crate) fn table_row(cells: &[String]) -> String {
    let mut row = String::new();
    for cell in cells {
        row.push('|');
        for word in cell.split_whitespace() {
            row.extend([" ", word]);
        }
        row.push(' ');
    }
    row + "|\n"
}
