//! JSON Lines: an object on each line, whose keys are the columns.

use std::io::BufRead;
use std::{fmt, io};

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::input::Peeked;
use crate::{Cell, Error, Options, Place, Result, Row, Rows, look_ahead, same_name};

/// An object's members in their order. Values stay text, so that no number is rounded.
struct Members(Vec<(String, Box<RawValue>)>);

/// A remark or a fence at the top does not make it CSV, and is refused as bad JSON.
pub fn is_json(head: &[u8]) -> bool {
    let is_remark = |line: &&[u8]| matches!(line, [b'#' | b'/' | b'`', ..]);
    let lines = head.split(|&byte| byte == b'\n').skip_while(is_remark);
    let mut marks = lines.flatten().filter(|byte| !byte.is_ascii_whitespace());
    matches!(
        [marks.next(), marks.next()],
        [Some(b'{'), Some(b'"' | b'}')] | [Some(b'['), Some(b'{')]
    )
}

pub fn read(text: Peeked, options: &Options) -> Result<(Vec<String>, Rows)> {
    if text.head.trim_ascii_start().starts_with(b"[") {
        return Err(Error::File("it is a JSON array; `jq -c '.[]'` puts an object on each line"));
    }
    let lines = (1..).zip(text.whole().split(b'\n'));
    let mut objects = lines.filter_map(|(line, bytes)| object(line, bytes).transpose());
    let first = look_ahead(&mut objects)?;
    let mut keys = options.columns.clone();
    for (key, _) in first.iter().flatten().flat_map(|(_, members)| &members.0) {
        if position(&keys, key).is_none() {
            keys.push(key.clone());
        }
    }
    let (titles, nulls) = (keys.clone(), options.nulls.clone());
    let rows = first.into_iter().chain(objects).map(move |object| {
        let (place, members) = object?;
        row(place, members, &keys, &nulls)
    });
    Ok((titles, Box::new(rows)))
}

fn object(line: u64, bytes: io::Result<Vec<u8>>) -> Result<Option<(Place, Members)>> {
    let text = String::from_utf8(bytes?).map_err(|_| Error::not_text(line))?;
    if text.trim().is_empty() {
        return Ok(None);
    }
    // The parser's own message can quote a value.
    let members = serde_json::from_str(&text).map_err(|error| {
        let cause = format!(
            "it is not one whole JSON object (see byte {}); `jq -c .` puts each on one line",
            error.column()
        );
        Error::Row(Place::Line(line), cause)
    })?;
    Ok(Some((Place::Line(line), members)))
}

fn row(place: Place, members: Members, keys: &[String], nulls: &[String]) -> Result<Row> {
    let mut cells: Vec<Option<Cell>> = keys.iter().map(|_| None).collect();
    for (key, value) in members.0 {
        let Some(index) = position(keys, &key) else {
            let cause = format!("the first lines have no key {key:?}; announce it with --columns");
            return Err(Error::Doubt(place, cause));
        };
        let cell = match value.get() {
            "null" => continue,
            text if !text.starts_with('"') => Cell::Json(text.into()),
            text => match serde_json::from_str(text) {
                Ok(string) if nulls.contains(&string) => continue,
                Ok(string) => Cell::String(string),
                Err(_) => return Err(Error::Row(place, format!("{key:?} is not valid Unicode"))),
            },
        };
        if cells[index].replace(cell).is_some() {
            return Err(Error::Row(place, format!("it has the key {key:?} twice")));
        }
    }
    Ok(Row { place, cells })
}

fn position(keys: &[String], key: &str) -> Option<usize> {
    let exact = keys.iter().position(|known| known == key);
    exact.or_else(|| keys.iter().position(|known| same_name(known, key)))
}

impl<'de> Deserialize<'de> for Members {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
