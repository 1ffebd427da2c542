"""The shortest transformers program that answers a question. It gives no confidence."""

import sys

from transformers import AutoModelForCausalLM, AutoTokenizer

name, question, dtype = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained(name)
network = AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
chat = [{"role": "user", "content": f"{question} Answer in a few words."}]
inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
output = network.generate(**inputs, max_new_tokens=32, do_sample=False)
print(tokenizer.decode(output[0, inputs.input_ids.shape[1] :], skip_special_tokens=True))
