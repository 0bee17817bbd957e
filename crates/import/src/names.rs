//! From the titles in a file to the names of columns.

/// PostgreSQL's system columns, and the one name that a query cannot put before a `:`.
const RESERVED: [&str; 7] = ["sort", "tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];

/// A name for each title: in lower case, without punctuation, and unlike all others and `taken`.
pub fn column_names(titles: &[String], taken: &[&str]) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    for title in titles {
        let mut stem = words(title).join("_");
        if !stem.starts_with(char::is_alphabetic) {
            stem = format!("column_{stem}").trim_end_matches('_').to_owned();
        }
        // PostgreSQL keeps 63 bytes of a name.
        stem.truncate(stem.floor_char_boundary(56));
        let (mut name, mut number) = (stem.clone(), 1);
        while names.contains(&name) || RESERVED.iter().chain(taken).any(|other| *other == name) {
            number += 1;
            name = format!("{stem}_{number}");
        }
        names.push(name);
    }
    names
}

/// Whether they differ only in case, spaces and punctuation, as `Sent At`, `sentAt` and `sent_at` do.
pub fn same_name(a: &str, b: &str) -> bool {
    let letters = words(a).concat();
    a == b || !letters.is_empty() && letters == words(b).concat()
}

fn words(title: &str) -> Vec<String> {
    let words = title.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(str::to_lowercase).collect()
}
