//! Small operations on JSON that cannot panic, whatever its shape.

use serde_json::{Map, Number, Value};

/// Sets the value at `path`, replacing anything on the way that is not an object.
pub(crate) fn set(target: &mut Value, path: &[&str], value: Value) {
    let Some((first, rest)) = path.split_first() else {
        *target = value;
        return;
    };
    if !target.is_object() {
        *target = Value::Object(Map::new());
    }
    set(&mut target[*first], rest, value);
}

/// Removes `key` from the object at the JSON pointer `parent`, if there is one.
pub(crate) fn remove(target: &mut Value, parent: &str, key: &str) {
    if let Some(Value::Object(fields)) = target.pointer_mut(parent) {
        fields.remove(key);
    }
}

/// The number as an integer, if it is whole. The API server stores `1.0` as `1`.
pub(crate) fn whole(number: &Number) -> Option<i128> {
    #[expect(clippy::cast_possible_truncation, reason = "checked to be whole and in range")]
    number.as_i128().or_else(|| {
        let float = number.as_f64()?;
        (float.fract() == 0.0 && float.abs() < 1e38).then_some(float as i128)
    })
}

/// The length of the value's compact encoding.
pub(crate) fn size(value: &Value) -> usize {
    struct Counter(usize);

    impl std::io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }

    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).map_or(usize::MAX, |()| counter.0)
}

/// An object's fields by name. Any crate in the build can switch maps to insertion order.
pub(crate) fn sorted(fields: &Map<String, Value>) -> Vec<(&String, &Value)> {
    let mut fields: Vec<(&String, &Value)> = fields.iter().collect();
    fields.sort_by_key(|(name, _)| *name);
    fields
}
