"""How likely is a language model's answer to be right?"""
