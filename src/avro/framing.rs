//! Confluent's framing: a zero byte, the schema's id in four big-endian bytes, then the datum.

const MAGIC: u8 = 0;

pub(super) fn prefix(id: u32) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(128);
    bytes.push(MAGIC);
    bytes.extend(id.to_be_bytes());
    bytes
}

/// Returns the schema's id and the datum.
#[cfg(feature = "kafka")]
pub(crate) fn split_frame(payload: &[u8]) -> Result<(u32, &[u8]), String> {
    match *payload {
        // Registries number schemas with a signed integer, and answer others as a wrong path.
        [MAGIC, a @ 0x80..=0xff, b, c, d, ..] => {
            Err(format!("the schema id {} is out of range", i32::from_be_bytes([a, b, c, d])))
        }
        [MAGIC, a, b, c, d, ref datum @ ..] => Ok((u32::from_be_bytes([a, b, c, d]), datum)),
        [] | [MAGIC, ..] => {
            Err(format!("not Avro in Confluent's framing: {} bytes are too few for a schema id", payload.len()))
        }
        [first, ..] => Err(format!("not Avro in Confluent's framing: the magic byte is {first:#04x}, not 0x00")),
    }
}
