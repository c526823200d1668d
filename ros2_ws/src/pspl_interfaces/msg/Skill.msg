string name
string instruction
uint32 version
# "pretrained", or the strategy that taught it.
string strategy
uint32 episodes
