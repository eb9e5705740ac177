//! Makes the numbers of PTX's registers relative, so that unrolled code repeats and packs into two fifths of the room.
//!
//! A register that has been seen becomes an even number: twice how many others of its class have appeared since its first time. A new
//! one becomes an odd number, from its difference to the last new one. `xtask` includes this file, to pack what it unpacks.

use std::collections::HashMap;

/// Replaces each register's number by what `map` makes of it, given the registers of its class in the order of their first appearance.
pub fn renumber(
    ptx: &str,
    mut map: impl FnMut(&str, &mut Vec<i64>, i64) -> Option<i64>,
) -> Option<String> {
    let (mut pieces, mut classes) = (ptx.split('%'), HashMap::new());
    let mut text = pieces.next()?.to_owned();
    for piece in pieces {
        let (class, rest) =
            piece.split_at(piece.bytes().take_while(u8::is_ascii_lowercase).count());
        let (digits, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        let number = match digits.parse() {
            Ok(number) => map(class, classes.entry(class).or_default(), number)?.to_string(),
            Err(_) => digits.to_owned(),
        };
        text.extend(["%", class, &number, rest]);
    }
    Some(text)
}

/// The PTX as it was. `None` if the `relative` numbers name a register that has not appeared.
pub fn absolute(relative: &str) -> Option<String> {
    renumber(relative, |_, seen, code| {
        if code % 2 == 0 {
            return seen.iter().nth_back(code as usize / 2).copied();
        }
        let step = if code % 4 == 1 { code / 4 } else { -(code / 4) };
        seen.push(seen.last().unwrap_or(&0) + step);
        seen.last().copied()
    })
}
