//! Just enough of the protobuf text format to read the conformance files.

use std::iter::Peekable;
use std::str::Bytes;

/// A scalar, or a message with its fields in order.
#[derive(Default)]
pub struct Node {
    pub scalar: Vec<u8>,
    pub fields: Vec<(String, Node)>,
}

impl Node {
    pub fn parse(text: &str) -> Self {
        Reader(text.bytes().peekable()).message()
    }

    pub fn all(&self, name: &'static str) -> impl Iterator<Item = &Self> {
        self.fields.iter().filter(move |(field, _)| field == name).map(|(_, node)| node)
    }

    pub fn get(&self, name: &'static str) -> Option<&Self> {
        self.all(name).next()
    }

    pub fn field(&self, name: &'static str) -> &Self {
        self.get(name).expect(name)
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.scalar).unwrap()
    }

    pub fn mentions(&self, name: &str) -> bool {
        self.fields.iter().any(|(field, node)| field == name || node.mentions(name))
    }
}

struct Reader<'a>(Peekable<Bytes<'a>>);

impl Reader<'_> {
    fn take(&mut self, most: usize, wanted: impl Fn(&u8) -> bool) -> Vec<u8> {
        std::iter::from_fn(|| self.0.next_if(&wanted)).take(most).collect()
    }

    /// The next byte that is not space, a separator or a comment.
    fn peek(&mut self) -> Option<u8> {
        loop {
            self.take(usize::MAX, |byte| byte.is_ascii_whitespace() || b":,;".contains(byte));
            if self.0.peek() != Some(&b'#') {
                return self.0.peek().copied();
            }
            self.take(usize::MAX, |byte| *byte != b'\n');
        }
    }

    fn word(&mut self) -> Vec<u8> {
        let word =
            self.take(usize::MAX, |byte| byte.is_ascii_alphanumeric() || b"_+-./[]".contains(byte));
        assert!(!word.is_empty(), "unexpected byte {:?}", self.0.peek());
        word
    }

    fn message(&mut self) -> Node {
        let mut node = Node::default();
        while self.peek().is_some_and(|byte| byte != b'}') {
            let name = String::from_utf8(self.word()).unwrap();
            let mut value = Node::default();
            match self.peek() {
                Some(b'{') => {
                    self.0.next();
                    value = self.message();
                }
                Some(b'"' | b'\'') => {
                    while matches!(self.peek(), Some(b'"' | b'\'')) {
                        self.string(&mut value.scalar);
                    }
                }
                _ => value.scalar = self.word(),
            }
            node.fields.push((name, value));
        }
        self.0.next();
        node
    }

    fn string(&mut self, out: &mut Vec<u8>) {
        let quote = self.0.next().unwrap();
        while let Some(byte) = self.0.next().filter(|byte| *byte != quote) {
            if byte != b'\\' {
                out.push(byte);
            } else if self.0.peek().is_some_and(u8::is_ascii_digit) {
                out.push(self.number(3, 8).try_into().unwrap());
            } else {
                match self.0.next().unwrap() {
                    b'x' | b'X' => out.push(self.number(2, 16).try_into().unwrap()),
                    letter @ (b'u' | b'U') => {
                        let code = self.number(if letter == b'u' { 4 } else { 8 }, 16);
                        out.extend(char::from_u32(code).unwrap().to_string().bytes());
                    }
                    other => out.push(
                        b"abfnrtv"
                            .iter()
                            .position(|known| *known == other)
                            .map_or(other, |index| b"\x07\x08\x0c\n\r\t\x0b"[index]),
                    ),
                }
            }
        }
    }

    fn number(&mut self, most: usize, radix: u32) -> u32 {
        let digits = self.take(most, |byte| char::from(*byte).is_digit(radix));
        u32::from_str_radix(str::from_utf8(&digits).unwrap(), radix).unwrap()
    }
}
