//! Arrays in text and binary format, with each element replaced and the shape kept.

use bsse_wire::{Code, Failure};

use crate::message::{Reader, put_value};

const MAX_DIMENSIONS: usize = 6;

/// Sealing makes about 160 bytes of an element that was sent in two.
const MAX_ELEMENTS: usize = 1_000_000;

/// Replaces the elements of an array literal that are not NULL.
///
/// Only braces, commas and bounds are copied, so no part of an element gets past `replace`. Whether
/// the dimensions agree is left to whoever reads the result.
pub fn map_text(
    literal: &str,
    mut replace: impl FnMut(&str) -> Result<String, Failure>,
) -> Result<String, Failure> {
    let (bounds, mut rest) = literal.split_at(literal.find('{').ok_or_else(malformed)?);
    let bounds = bounds.trim_matches(is_space);
    let is_bound = |c: char| c.is_ascii_digit() || "[]:=+-".contains(c) || is_space(c);
    let delimited = bounds.starts_with('[') && bounds.ends_with('=');
    if !(bounds.is_empty() || delimited && bounds.chars().all(is_bound)) {
        return Err(malformed());
    }
    let mut out = bounds.to_owned();
    let (mut depth, mut elements) = (0, 0);
    loop {
        rest = rest.trim_start_matches(is_space);
        let item_is_due = depth == 0 || out.ends_with(['{', ',']);
        let next = rest.chars().next().ok_or_else(malformed)?;
        match next {
            '{' if item_is_due && depth < MAX_DIMENSIONS => depth += 1,
            '}' if !out.ends_with(',') => depth -= 1,
            ',' if !item_is_due => {}
            '{' | '}' | ',' => return Err(malformed()),
            _ if !item_is_due => return Err(malformed()),
            _ => {
                elements += 1;
                check_length(elements)?;
                match element(&mut rest)? {
                    Some(text) => put_element(&mut out, &replace(&text)?),
                    None => out.push_str("NULL"),
                }
                continue;
            }
        }
        out.push(next);
        rest = &rest[1..];
        if depth == 0 {
            return if rest.chars().all(is_space) { Ok(out) } else { Err(malformed()) };
        }
    }
}

/// The literal of a one-dimensional array.
pub fn literal(elements: &[String]) -> String {
    let mut out = String::from("{");
    for (place, element) in elements.iter().enumerate() {
        out.extend((place > 0).then_some(','));
        put_element(&mut out, element);
    }
    out + "}"
}

/// The element type that a binary array names.
pub fn element_type(array: &[u8]) -> Option<u32> {
    Reader(array.get(8..)?).u32().ok()
}

/// Replaces the elements of a binary array that are not NULL, and names their new type.
pub fn map_binary(
    array: &[u8],
    new_type: u32,
    mut replace: impl FnMut(&[u8]) -> Result<Vec<u8>, Failure>,
) -> Result<Vec<u8>, Failure> {
    let incorrect = |_| Failure::new(Code(*b"22P03"), "incorrect binary data format for an array");
    let (bounds, elements) = split_binary(array).map_err(incorrect)?;
    check_length(elements.len())?;
    let mut out = [&array[..8], &new_type.to_be_bytes(), bounds].concat();
    for element in elements {
        put_value(&mut out, element.map(&mut replace).transpose()?.as_deref());
    }
    Ok(out)
}

type Elements<'a> = Vec<Option<&'a [u8]>>;

/// Stops at the first element past the limit.
fn split_binary(array: &[u8]) -> Result<(&[u8], Elements<'_>), Failure> {
    let mut reader = Reader(array);
    let (dimensions, flags, _type) = (reader.u32()? as usize, reader.u32()?, reader.u32()?);
    if dimensions > MAX_DIMENSIONS || flags > 1 {
        return Err(malformed());
    }
    let bounds = reader.take(8 * dimensions)?;
    let mut count = usize::from(dimensions > 0);
    for bound in bounds.chunks(8) {
        count = count.saturating_mul(Reader(bound).u32()? as usize);
    }
    let elements = (0..count.min(MAX_ELEMENTS + 1)).map(|_| reader.value());
    let elements = elements.collect::<Result<_, _>>()?;
    if count <= MAX_ELEMENTS {
        reader.end()?;
    }
    Ok((bounds, elements))
}

fn check_length(elements: usize) -> Result<(), Failure> {
    if elements <= MAX_ELEMENTS {
        return Ok(());
    }
    let message = format!("an array exceeds the limit of {MAX_ELEMENTS} elements");
    Err(Failure::new(Code::PROGRAM_LIMIT_EXCEEDED, message).hint("Store the values as rows."))
}

/// Takes one element, quoted or not, off the front.
fn element(rest: &mut &str) -> Result<Option<String>, Failure> {
    let quoted = rest.starts_with('"');
    let mut chars = rest[usize::from(quoted)..].chars();
    let (mut text, mut significant, mut escaped) = (String::new(), 0, false);
    loop {
        *rest = chars.as_str();
        match chars.next().ok_or_else(malformed)? {
            '"' if quoted => {
                *rest = chars.as_str();
                return Ok(Some(text));
            }
            ',' | '}' if !quoted => break,
            '"' | '{' if !quoted => return Err(malformed()),
            '\\' => {
                text.push(chars.next().ok_or_else(malformed)?);
                (significant, escaped) = (text.len(), true);
            }
            other => {
                text.push(other);
                significant = if is_space(other) { significant } else { text.len() };
            }
        }
    }
    text.truncate(significant);
    Ok((escaped || !text.eq_ignore_ascii_case("NULL")).then_some(text))
}

/// Quotes where PostgreSQL would.
fn put_element(out: &mut String, text: &str) {
    let is_special = |c: char| "\"\\{},".contains(c) || is_space(c);
    if text.is_empty() || text.eq_ignore_ascii_case("NULL") || text.contains(is_special) {
        out.extend(["\"", &text.replace('\\', "\\\\").replace('"', "\\\""), "\""]);
    } else {
        out.push_str(text);
    }
}

fn is_space(c: char) -> bool {
    matches!(c, ' ' | '\t'..='\r')
}

fn malformed() -> Failure {
    Failure::new(Code::INVALID_TEXT_REPRESENTATION, "malformed array literal")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn upper(literal: &str) -> Result<String, Failure> {
        map_text(literal, |element| Ok(element.to_uppercase()))
    }

    #[test]
    fn text_elements_are_replaced_and_quoted_as_the_server_would() {
        for (literal, expected) in [
            ("{}", "{}"),
            (r#" { a , "b,c" ,null, "null", d e ,""} "#, r#"{A,"B,C",NULL,"NULL","D E",""}"#),
            (r#"{"q\"\\",x\ ,\null}"#, r#"{"Q\"\\","X ","NULL"}"#),
            ("[0:1][1:1]={{é},{b}}", "[0:1][1:1]={{É},{B}}"),
        ] {
            assert_eq!(upper(literal).unwrap(), expected);
        }
    }

    #[test]
    fn nothing_outside_an_element_is_copied() {
        let bad =
            ["a", "a{b}", "42{b}", "{a}b", "{a", "{a,}", "{,a}", r#"{"a"b}"#, "{{a}b}", "{a\\"];
        for literal in bad {
            assert_eq!(upper(literal), Err(malformed()), "{literal}");
        }
    }

    #[test]
    fn binary_elements_are_replaced_and_damage_is_refused() {
        let array = |element_type: u32, element: &[u8]| {
            let mut array = [1, 1, element_type, 2, 1].map(u32::to_be_bytes).concat();
            put_value(&mut array, None);
            put_value(&mut array, Some(element));
            array
        };
        let double = |array: &[u8]| map_binary(array, 17, |element| Ok(element.repeat(2)));
        let given = array(25, b"ab");
        assert_eq!(element_type(&given), Some(25));
        assert_eq!(double(&given), Ok(array(17, b"abab")));
        assert!((0..given.len()).all(|length| double(&given[..length]).is_err()));
        assert!(double(&[&given[..], b"x"].concat()).is_err());
    }

    #[test]
    fn an_array_has_elements_up_to_the_limit() {
        let outcomes = |count: usize| {
            let head = [1, 1, 25, count as u32, 1].map(u32::to_be_bytes).concat();
            let binary = map_binary(&[head, vec![0xff; 4 * count]].concat(), 17, |_| Ok(vec![]));
            let text = upper(&format!("{{{}a}}", "a,".repeat(count - 1)));
            [binary.err(), text.err()].map(|failure| failure.map(|failure| failure.code))
        };
        assert_eq!(outcomes(MAX_ELEMENTS), [None; 2]);
        assert_eq!(outcomes(MAX_ELEMENTS + 1), [Some(Code::PROGRAM_LIMIT_EXCEEDED); 2]);
    }
}
