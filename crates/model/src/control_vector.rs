//! Control vectors, in llama.cpp's GGUF format: `direction.N` is added to the residual stream as it leaves layer N.

use std::collections::BTreeMap;

use pellucid_checkpoint::Checkpoint;

use crate::adapter::{read_floats, refusal};
use crate::boundary::Shape;
use crate::error::Result;

/// A direction for each of some layers.
pub type Directions = BTreeMap<usize, Vec<f32>>;

const ALIGNMENT: usize = 32;

/// Reads a control vector for a model of this shape.
pub fn read_control_vector(file: &Checkpoint, shape: &Shape) -> Result<Directions> {
    let another = "it was made for another model; make one for this, with `pellucid vector`";
    let not_a_vector =
        |fault: &str| refusal(file, fault, "name a control vector, as `pellucid vector` writes one");
    if file.gguf().is_none() || file.tensors().len() == 0 {
        return Err(not_a_vector("it has no directions"));
    }
    let mut directions = Directions::new();
    for tensor in file.tensors() {
        let (name, hidden) = (&tensor.name, shape.hidden);
        let number = name.strip_prefix("direction.").and_then(|rest| rest.split('.').next()?.parse().ok());
        let layer: usize = number.ok_or_else(|| not_a_vector(&format!("{name:?} is not a direction")))?;
        if tensor.shape != [hidden] {
            let fault = format!("{name:?} has the shape {:?}, but this model needs [{hidden}]", tensor.shape);
            return Err(refusal(file, &fault, another));
        }
        if layer > shape.layers {
            return Err(refusal(
                file,
                &format!("it has {name:?}, but this model has {} layers", shape.layers),
                another,
            ));
        }
        // llama.cpp passes over a direction just past the last layer, and adds up several for one layer.
        if layer < shape.layers {
            let sum = directions.entry(layer).or_insert_with(|| vec![0.0; hidden]);
            sum.iter_mut().zip(read_floats(file, tensor)?).for_each(|(sum, value)| *sum += value);
        }
    }
    Ok(directions)
}

/// The bytes of a control vector's file. `family` is a hint at the model that it suits.
pub fn write_control_vector(directions: &Directions, family: &str) -> Vec<u8> {
    const VERSION: u32 = 3;
    const F32: u32 = 0;
    const INT32: u32 = 5;
    const STRING: u32 = 8;
    let long = |number: usize| (number as u64).to_le_bytes().to_vec();
    let short = |number: u32| number.to_le_bytes().to_vec();
    let string = |text: &str| [long(text.len()), text.into()].concat();

    let keys = [
        [string("general.architecture"), short(STRING), string("controlvector")],
        [string("controlvector.model_hint"), short(STRING), string(family)],
        [string("controlvector.layer_count"), short(INT32), short(directions.len() as u32)],
    ];
    let mut header = [b"GGUF".into(), short(VERSION), long(directions.len()), long(keys.len())].concat();
    header.extend(keys.concat().concat());
    let mut data = Vec::new();
    for (layer, direction) in directions {
        let name = string(&format!("direction.{layer}"));
        header.extend([name, short(1), long(direction.len()), short(F32), long(data.len())].concat());
        data.extend(direction.iter().flat_map(|value| value.to_le_bytes()));
        data.resize(data.len().next_multiple_of(ALIGNMENT), 0);
    }
    header.resize(header.len().next_multiple_of(ALIGNMENT), 0);
    [header, data].concat()
}
